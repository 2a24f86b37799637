import type { Scope } from '../../audit/survey.js';
import type { Connection } from '../../kube/connection.js';
import { Discovery } from '../../kube/discovery.js';
import { messageOf } from '../../kube/errors.js';
import { connect } from '../cluster.js';
import type { InspectFlags } from '../inspect-flags.js';
import { progress } from '../terminal.js';
import { printable } from '../text.js';

export interface Session {
  connection: Connection;
  discovery: Discovery;
  /** The flag's, else the context's. */
  namespace: string;
  /** The flag's namespace, else the whole cluster. */
  scope: Scope;
}

/** Runs one command against the cluster. What `work` returns is the exit status. */
export async function inCluster(
  flags: InspectFlags,
  work: (session: Session) => Promise<number>,
): Promise<void> {
  // A reader such as `head` may leave early, which must not cut a series of writes short.
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE') throw error;
  });
  const { connection, namespace } = await connect(flags);
  try {
    // An unset variable in a script must not widen a command to the whole cluster.
    if (flags.namespace !== undefined && !/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/.test(flags.namespace)) {
      throw new Error(`${JSON.stringify(flags.namespace)} is not a valid namespace name`);
    }
    process.exitCode = await work({
      connection,
      discovery: new Discovery(connection),
      namespace: flags.namespace ?? namespace,
      scope: { namespace: flags.namespace, fallbackNamespace: namespace },
    });
  } catch (error) {
    throw new Error(printable(messageOf(error).replace(/\s*\n\s*/g, ' ')));
  } finally {
    progress('');
    connection.close();
  }
}
