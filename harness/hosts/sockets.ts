import { openSync } from "node:fs";
import { join } from "node:path";

const LONGEST_SOCKET_PATH = 103;

/** A folder that holds sockets. The system refuses a long path, so that goes through a descriptor of the folder. */
export class SocketFolder {
  /** Open for as long as the process lives, since the paths that were given out depend on it. */
  #descriptor?: number;

  constructor(private readonly folder: string) {}

  pathOf(name: string): string {
    const path = join(this.folder, name);
    if (Buffer.byteLength(path) <= LONGEST_SOCKET_PATH || process.platform !== "linux") return path;
    this.#descriptor ??= openSync(this.folder, "r");
    return `/proc/${process.pid}/fd/${this.#descriptor}/${name}`;
  }
}
