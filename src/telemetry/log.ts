import winston from 'winston';

export const LOG_LEVELS = ['error', 'warn', 'info', 'debug'] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

/** Fields are scalars so that an object's body cannot be logged by accident. */
export type LogFields = Record<string, string | number | boolean | undefined>;
export type Log = Record<LogLevel, (message: string, fields?: LogFields) => void>;

/** One JSON object per line. */
export function createLog(level: LogLevel, stream: NodeJS.WritableStream = process.stdout): Log {
  return winston.createLogger({
    level,
    format: winston.format.combine(winston.format.timestamp(), winston.format.json()),
    transports: [new winston.transports.Stream({ stream })],
  });
}
