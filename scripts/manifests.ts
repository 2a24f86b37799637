import { writeFileSync } from 'node:fs';
import { dump } from 'js-yaml';
import { customResourceDefinitions } from '../src/api/crds.js';

writeFileSync(
  'charts/gc-guard/crds/crds.yaml',
  customResourceDefinitions()
    .map((crd) => dump(crd, { noRefs: true, lineWidth: -1 }))
    .join('---\n'),
);
