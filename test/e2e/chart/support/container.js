// Loaded before the bundle, in place of a container runtime: mounts the ServiceAccount's files and drops root.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';

const MOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

for (const [owner, name] of [
  [fs, 'accessSync'],
  [fs, 'readFileSync'],
  [fs.promises, 'readFile'],
]) {
  const original = owner[name];
  owner[name] = (file, ...rest) =>
    original(typeof file === 'string' ? file.replace(MOUNT, process.env.CONTAINER_MOUNT) : file, ...rest);
}
syncBuiltinESMExports();

if (process.getuid() === 0) {
  const [uid, gid] = process.env.CONTAINER_USER.split(':').map(Number);
  process.setgid(gid);
  process.setuid(uid);
}
