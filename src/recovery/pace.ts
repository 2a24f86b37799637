import type { Scanned } from './survey.js';

const PAGE_MS = 500;
const OBJECT_MS = 10;
/** How much unused time can be saved up, and how long one scan can delay the next. */
const CREDIT_MS = 600_000;
const LONGEST_MS = 1_800_000;

/** Spaces routine scans so that, over time, they cost the apiserver at most 2 requests and 100 objects a second. */
export class Pace {
  private nextAt = 0;

  /** Until the next scan may begin. */
  get waitMs(): number {
    return Math.max(0, this.nextAt - Date.now());
  }

  charge({ pages, objects }: Scanned): void {
    const from = Math.max(this.nextAt, Date.now() - CREDIT_MS);
    this.nextAt = from + Math.min(LONGEST_MS, pages * PAGE_MS + objects * OBJECT_MS);
  }
}
