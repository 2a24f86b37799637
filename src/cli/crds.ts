import { Command } from 'commander';
import { GUARD } from '../api/names.js';
import { CRDS, pathOf } from '../kube/paths.js';
import { connect, withClusterFlags, type ClusterFlags } from './cluster.js';

export function crdsCommand(): Command {
  return withClusterFlags(new Command('crds'))
    .description("upgrade the CRDs and hand them to a Helm release (the chart's pre-upgrade hook)")
    .option('--release <name>', 'the name of the Helm release', GUARD)
    .option('-n, --namespace <name>', 'the namespace of the Helm release', GUARD)
    .action(async (flags: ClusterFlags & { release: string; namespace: string }) => {
      const { customResourceDefinitions } = await import('../api/crds.js');
      const { connection } = await connect(flags);
      try {
        for (const crd of customResourceDefinitions({ name: flags.release, namespace: flags.namespace })) {
          await connection.json({
            method: 'PATCH',
            path: pathOf(CRDS, undefined, crd.metadata.name),
            contentType: 'application/apply-patch+yaml',
            // Under any other name, Helm 4's next server-side apply would conflict with this one.
            query: { fieldManager: 'helm', force: 'true' },
            body: crd,
          });
          process.stdout.write(`${crd.metadata.name} applied\n`);
        }
      } finally {
        connection.close();
      }
    });
}
