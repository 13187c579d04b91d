import { randomInt } from "node:crypto";
import getPort from "get-port";

/** A free loopback port below the range that the system hands to outgoing connections, which could take it first. */
export function freePort(): Promise<number> {
  return getPort({ host: "127.0.0.1", port: Array.from({ length: 20 }, () => randomInt(15_000, 32_000)) });
}
