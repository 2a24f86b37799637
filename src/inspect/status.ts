import { describeOwner, readHoldNote, readReferences, type HoldNote } from '../api/marks.js';
import type { RestartWindow } from '../api/window.js';
import { NOT_INSTALLED, readInstallation } from '../audit/installation.js';
import { identify, type Identity } from '../audit/objects.js';
import type { Scope, Unchecked } from '../audit/survey.js';
import type { Connection } from '../kube/connection.js';
import { serverMinor, type Discovery } from '../kube/discovery.js';
import { listHolds } from './holds.js';
import { protectionOf, type Protection } from './protection.js';
import type { Found } from './resolve.js';
import { listWindows } from './windows.js';

/** Deployments, roles and bindings carry no note, so only their owners are known. */
export interface Hold extends Partial<HoldNote> {
  dependent: Identity;
  owner: string;
}

export interface GuardStatus extends Protection {
  namespace: string;
  leader?: string;
  /** All but the closed ones. */
  windows: RestartWindow[];
  /** Oldest first. */
  holds: Hold[];
  unchecked: Unchecked[];
}

function holdOf({ object, metadata }: Found): Hold {
  const { owner, verdict, reason, since } = readHoldNote(metadata) ?? {};
  const owners = readReferences(metadata.ownerReferences).real.map(describeOwner);
  return { dependent: identify(object), owner: owner ?? owners.join(','), verdict, reason, since };
}

export async function readStatus(
  connection: Connection,
  discovery: Discovery,
  scope: Scope,
): Promise<GuardStatus> {
  const [installation, minor, windows, { held, unchecked }] = await Promise.all([
    readInstallation(connection).then((found) => found ?? Promise.reject(new Error(NOT_INSTALLED))),
    serverMinor(connection),
    listWindows(connection),
    listHolds(connection, discovery, scope),
  ]);
  const began = ({ since = '' }: Hold): number => Date.parse(since) || Number.MAX_SAFE_INTEGER;
  return {
    ...protectionOf(installation, minor),
    namespace: installation.namespace,
    leader: installation.leader,
    windows: windows.filter(({ status }) => status?.phase !== 'Closed'),
    holds: held.map(holdOf).sort((a, b) => began(a) - began(b)),
    unchecked,
  };
}
