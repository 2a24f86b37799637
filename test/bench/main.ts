import { loadavg } from 'node:os';
import { Argument, Command, InvalidArgumentError } from 'commander';
import { messageOf } from '../../src/kube/errors.js';
import { Bench, seconds } from './bench.js';
import { throttled, unthrottled } from './cascade.js';
import { audit } from './commands.js';
import { idle } from './idle.js';
import { library } from './library.js';
import { limits } from './limits.js';
import { pins } from './pins.js';
import { recovery } from './recovery.js';
import { amount, hardware, table, type Row } from './report.js';
import { reviews } from './reviews.js';
import { scenarios } from './scenarios.js';
import { soak } from './soak.js';

/** In the order in which they run. The first three share a control plane. */
const MEASURES = {
  reviews,
  library,
  limits,
  cascade: unthrottled,
  throttled,
  idle,
  recovery,
  pins,
  audit,
  scenarios,
  soak,
};

function positive(text: string): number {
  if (!/^[1-9]\d{0,2}$/.test(text)) throw new InvalidArgumentError('It must be a number from 1 to 999.');
  return Number(text);
}

const program = new Command('npm run bench --')
  .description('Measures the built guard on real control planes, and prints a Markdown table. Needs Linux.')
  .addArgument(new Argument('[measure...]', 'all but soak by default').choices(Object.keys(MEASURES)))
  .option('--smoke', 'tiny sizes, which show that the measures work and nothing else')
  .option('--rounds <count>', 'how often to repeat each comparison of reviews and cascades', positive)
  .parse();
const { smoke = false, rounds } = program.opts();
if (process.platform !== 'linux') program.error('error: the benchmarks read /proc, and so need Linux');

const chosen = (name: string) => (program.args.length > 0 ? program.args.includes(name) : name !== 'soak');
const bench = new Bench(smoke, rounds);
const [load] = loadavg();
const rows: Row[] = [];

for (const [name, measure] of Object.entries(MEASURES).filter(([name]) => chosen(name))) {
  console.error(`Measuring ${name}`);
  const time = await seconds(async () => {
    try {
      const measured = await measure(bench);
      rows.push(...measured);
      for (const { measure, figure, against } of measured)
        console.error(`  ${measure}: ${figure}${against ? `; ${against}` : ''}`);
    } catch (error) {
      console.error(error);
      rows.push({ measure: name, figure: `**failed**: ${messageOf(error).split('\n')[0]}` });
      process.exitCode = 1;
      await bench.close();
    }
  });
  console.error(`  took ${amount(time, 's')}`);
}
await bench.close();

console.log(table(rows));
console.log(
  `\nMedians, with the range over the rounds. ${hardware()}; load average ${amount(load)} at the start.`,
);
if (smoke) console.log('Smoke sizes: these figures say nothing about the targets.');
