/** A `KubeConfig` of `@kubernetes/client-node`, 0.20 or 1.x. */
export interface KubeConfigLike {
  getCurrentCluster(): { server: string } | null;
  getCurrentUser(): { name: string } | null;
  applyToHTTPSOptions(options: object): Promise<void>;
}

/** An owner reference or any other object's address. */
export interface Reference {
  apiVersion: string;
  kind: string;
  name: string;
  /** Required for a namespaced kind, ignored for a cluster-scoped one. */
  namespace?: string;
  /** Without it, any object of that name counts as the one that is meant. */
  uid?: string;
}

/** One version of a kind, by its name (`Widget`) or its plural (`widgets`). */
export type Kind = {
  apiVersion: string;
  /** Default: all namespaces. */
  namespace?: string;
} & ({ kind: string } | { resource: string });

export interface ServedKind {
  apiVersion: string;
  kind: string;
  /** The plural. */
  resource: string;
  namespaced: boolean;
}

export interface CallOptions {
  signal?: AbortSignal;
}

export interface WaitOptions extends CallOptions {
  /** Told why the call is still waiting, each time that the cause changes. */
  onWait?: (why: string) => void;
}
