import { setFlagsFromString } from 'node:v8';

/** V8's flags are set here, and not on the command line, so that they hold however the command is started. */

/** By default, garbage may grow to several times the live heap, rather than by this much of it. */
export function collectEarly(percent: number): void {
  setFlagsFromString(`--heap-growing-percent=${percent}`);
}

/** Also stops the young generation from growing to 32 MiB, which buys little where nothing outlives a review. */
export function keepHeapSmall(): void {
  collectEarly(20);
  setFlagsFromString('--semi-space-growth-factor=1');
  // Optimising undici's WebAssembly parser leaves up to 15 MiB with the allocator, for no measurable gain.
  setFlagsFromString('--no-wasm-tier-up');
  setFlagsFromString('--no-wasm-dynamic-tiering');
}
