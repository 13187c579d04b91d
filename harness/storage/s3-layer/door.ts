import { randomBytes, timingSafeEqual } from "node:crypto";
import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import { isHeldBy } from "./peers.ts";

/** The gateway lends the user's read access, so it lets in only the run's own processes. */
export interface Door {
  /** What the endpoint has after its port. */
  path: string;
  /** The request's target without that path, or `undefined` for a stranger. */
  admit(request: IncomingMessage): Promise<string | undefined>;
}

export function doorByProcess(processes: () => number[]): Door {
  const admitted = new WeakSet<Socket>();
  return {
    path: "",
    async admit({ socket, url }) {
      if (!admitted.has(socket) && !(await isHeldBy(socket, processes))) return undefined;
      admitted.add(socket);
      return url;
    },
  };
}

/** For systems that do not say who holds a socket. */
export function doorByToken(): Door {
  const path = `/${randomBytes(16).toString("hex")}`;
  return {
    path,
    async admit({ url = "" }) {
      const offered = Buffer.from(url).subarray(0, path.length);
      if (offered.length !== path.length || !timingSafeEqual(offered, Buffer.from(path))) return undefined;
      return url.slice(path.length).replace(/^\/?/, "/");
    },
  };
}
