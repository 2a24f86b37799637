import { Command, Option } from 'commander';
import { SCENARIOS, type ScenarioName } from '../sandbox/scenarios.js';

export function sandboxCommands(): Command[] {
  const demo = new Command('demo')
    .summary('lose objects on a throwaway control plane, then keep them with the guard')
    .description(
      'Plays a fault on a real control plane on loopback, without the guard and with it. It touches no cluster of yours.',
    )
    .addOption(
      new Option('--scenario <name>', 'the fault')
        .choices(Object.keys(SCENARIOS))
        .default('version-unserved'),
    )
    .addHelpText('after', '\nExamples:\n  gc-guard demo\n  gc-guard demo --scenario aggregated-cold-start')
    .action(async ({ scenario }: { scenario: ScenarioName }) => (await import('./demo.js')).demo(scenario));
  return [demo];
}
