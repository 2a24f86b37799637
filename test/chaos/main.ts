import { randomInt } from 'node:crypto';
import { cpSync, mkdirSync, readdirSync } from 'node:fs';
import path from 'node:path';
import { Command, InvalidArgumentError } from 'commander';
import { messageOf } from '../../src/kube/errors.js';
import { Sandbox } from '../../src/sandbox/sandbox.js';
import { describeFailure, playRound, problemsOf } from './round.js';
import { buildWorld, protect } from './world.js';

/** A long run is a series of seeds, so that a failure can be run again by itself. */
const FAULTS_PER_SEED = 100;

function whole(text: string) {
  if (!/^[1-9]\d{0,8}$/.test(text))
    throw new InvalidArgumentError('It must be a whole number from 1 to 999999999.');
  return Number(text);
}

const options = new Command('npm run chaos --')
  .description('Runs a seeded workload under faults on a real control plane, and checks what is left.')
  .option('--seed <n>', 'the first seed (default: a random one)', whole)
  .option('--faults <n>', `how many; each ${FAULTS_PER_SEED} take the next seed`, whole, FAULTS_PER_SEED)
  .option('--no-guard', 'the control, which loses objects')
  .option('--logs <folder>', "keep the steps and every process's log there")
  .parse()
  .opts();

async function run(sandbox: Sandbox) {
  const world = await buildWorld(sandbox);
  if (options.guard) await protect(world);
  let seed = options.seed ?? randomInt(1, 1_000_000);
  for (let left = options.faults; left > 0; left -= FAULTS_PER_SEED, seed++) {
    const started = Date.now();
    process.stdout.write(`seed ${seed}: `);
    const outcome = await playRound(world, seed, Math.min(left, FAULTS_PER_SEED));
    const counts = (
      ['refused', 'pinned', 'swept', 'lost', 'leaked', 'marked', 'forgotten', 'overlooked'] as const
    ).map((kind) => `${outcome[kind].length} ${kind}`);
    const seconds = Math.round((Date.now() - started) / 1000);
    console.log(`${outcome.faults} faults, ${outcome.objects} objects, ${counts.join(', ')}, ${seconds} s`);
    for (const each of outcome.forgotten) console.log(`  forgotten: ${each}`);
    if (options.logs)
      sandbox.workspace.write(`seed-${seed}.log`, [...outcome.steps, ...outcome.requests].sort().join('\n'));
    if (problemsOf(outcome).length === 0) continue;
    console.log(describeFailure(outcome) + (options.guard ? '' : ' --no-guard'));
    process.exitCode = 1;
    return;
  }
}

let sandbox: Sandbox | undefined;
try {
  await run((sandbox = await Sandbox.start({ kcm: false })));
} catch (error) {
  console.error(`error: ${messageOf(error)}`);
  process.exitCode = 2;
} finally {
  if (sandbox && options.logs) {
    mkdirSync(options.logs, { recursive: true });
    for (const name of readdirSync(sandbox.workspace.dir).filter((each) => each.endsWith('.log'))) {
      cpSync(sandbox.workspace.path(name), path.join(options.logs, name));
    }
  }
  await sandbox?.close();
}
