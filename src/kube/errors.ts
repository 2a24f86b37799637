import type { Status } from './objects.js';

/** The apiserver answered, and not with success. */
export class ApiError extends Error {
  override readonly name = 'ApiError';

  constructor(
    readonly code: number,
    /** Missing when the reply was not a JSON Status, such as the plain-text 404 of an unserved version. */
    readonly status: Status | undefined,
    request: string,
  ) {
    super(
      code === 401
        ? 'the apiserver refused the credentials (401 Unauthorized)'
        : `${request} answered ${code}${status?.message ? `: ${status.message}` : ''}`,
    );
  }
}

/** No complete answer arrived. */
export class TransportError extends Error {
  override readonly name = 'TransportError';

  constructor(
    server: string,
    readonly timedOut: boolean,
    cause: unknown,
  ) {
    super(`cannot reach the apiserver at ${server}: ${timedOut ? 'no answer in time' : messageOf(cause)}`, {
      cause,
    });
  }
}

export function parseStatus(text: string): Status | undefined {
  try {
    const status = JSON.parse(text) as Status | null;
    return status?.kind === 'Status' ? status : undefined;
  } catch {
    return undefined;
  }
}

export function hasCode(error: unknown, ...codes: number[]): error is ApiError {
  return error instanceof ApiError && codes.includes(error.code);
}

/**
 * The one 404 that means "this object does not exist": a NotFound Status whose details name the object.
 * An unknown version, a wrong scope and a starting apiserver give 404s without them.
 */
export function saysAbsent(
  status: Status | undefined,
  { group, resource }: { group: string; resource: string },
  name: string,
): boolean {
  const details = status?.reason === 'NotFound' ? status.details : undefined;
  return details?.name === name && details.kind === resource && (details.group ?? '') === group;
}

export function messageOf(error: unknown): string {
  // Node reports a failed dial of several addresses as an AggregateError with no message.
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}

/** For `.catch`: turns the given HTTP statuses into `undefined`. */
export function ignore(...codes: number[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasCode(error, ...codes)) throw error;
  };
}
