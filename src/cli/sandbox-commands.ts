import type { Command } from 'commander';

export function sandboxCommands(): Command[] {
  return [];
}
