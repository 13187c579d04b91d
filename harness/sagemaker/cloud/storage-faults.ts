import type { IncomingMessage } from "node:http";
import type { StorageFault } from "../../model/faults.ts";
import { TryCounter } from "./try-counter.ts";

interface Armed {
  fault: StorageFault;
  firstFiredAt?: number;
}

export interface FiredStorageFault {
  fault: StorageFault;
  at: number;
}

/** The S3 faults that are armed now, in sets that are armed and disarmed together. */
export class StorageFaults {
  readonly #sets = new Map<string, Armed[]>();

  readonly #tries = new TryCounter();

  arm(set: string, faults: StorageFault[]): void {
    this.#sets.set(
      set,
      faults.map((fault) => ({ fault })),
    );
  }

  disarm(set: string): FiredStorageFault[] {
    const armed = this.#sets.get(set) ?? [];
    this.#sets.delete(set);
    return armed.flatMap(({ fault, firstFiredAt: at }) => (at ? [{ fault, at }] : []));
  }

  hasFired(fault: StorageFault): boolean {
    return this.#tries.hasStruck(fault);
  }

  /** The fault that strikes this request, if any. */
  strike(request: IncomingMessage): StorageFault | undefined {
    for (const armed of [...this.#sets.values()].flat()) {
      const { operation, key = "" } = armed.fault;
      if ((operation && operation !== operationOf(request)) || !decoded(request.url ?? "").includes(key)) continue;
      if (!this.#tries.strikes(armed.fault)) continue;
      armed.firstFiredAt ??= Date.now();
      return armed.fault;
    }
  }
}

function operationOf({ method, url = "" }: IncomingMessage): StorageFault["operation"] {
  if (method === "DELETE" || /[?&]delete\b/.test(url)) return "delete";
  if (method === "PUT" || method === "POST") return "put";
  return /^\/[^/?]*\/?(\?|$)/.test(url) ? "list" : "get";
}

function decoded(url: string): string {
  try {
    return decodeURIComponent(url);
  } catch {
    return url;
  }
}
