/** A set of UIDs. Most owners have one dependent, and a `Set` for each would cost more than the dependent does. */
export class Uids {
  private items: string | Set<string> | undefined;

  get empty(): boolean {
    return this.items === undefined;
  }

  add(uid: string): void {
    if (typeof this.items === 'object') this.items.add(uid);
    else this.items = this.items === undefined || this.items === uid ? uid : new Set([this.items, uid]);
  }

  delete(uid: string): void {
    const { items } = this;
    if (typeof items === 'object' ? items.delete(uid) && items.size === 0 : items === uid)
      this.items = undefined;
  }

  values(): Iterable<string> {
    return typeof this.items === 'string' ? [this.items] : (this.items ?? []);
  }
}
