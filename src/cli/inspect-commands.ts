import type { Command } from 'commander';
import { auditCommand } from './audit.js';
import { releaseCommand } from './release.js';
import { statusCommand } from './status.js';
import { whyCommand } from './why.js';
import { windowCommand } from './window.js';

export function inspectCommands(): Command[] {
  return [auditCommand(), statusCommand(), whyCommand(), releaseCommand(), windowCommand()];
}
