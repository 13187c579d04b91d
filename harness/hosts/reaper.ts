import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { compiledScript } from "../base/package-files.ts";
import { LABEL_VARIABLE, REAPER_LABEL } from "./process-table.ts";
import { SocketFolder } from "./sockets.ts";

export const CONTAINER_LABEL = "spotcheck.run";

export const CONTAINERS_MARK = "used-containers";
export const OWNER_FILE = "owner-pid";
export const ADOPTION_NOTE = "adopted-";

/**
 * The reaper is a detached process that holds a pipe from this one. However this process ends, SIGKILL included,
 * the pipe closes, and the reaper removes every process, container and scratch folder that carries the label.
 */
class Reaper {
  static #ofThisProcess?: Reaper;

  readonly label = randomBytes(6).toString("hex");
  readonly scratch = join(realpathSync(tmpdir()), `spotcheck-${this.label}`);
  readonly sockets = new SocketFolder(this.scratch);
  /** Held, so that it is not closed early. */
  readonly #pipe: Socket;
  #lastNumber = 0;

  /** The one reaper of this process, which starts when it is first needed. */
  static get(): Reaper {
    Reaper.#ofThisProcess ??= new Reaper();
    return Reaper.#ofThisProcess;
  }

  private constructor() {
    const child = spawn(process.execPath, [compiledScript("hosts/reaper-main.js"), this.label, this.scratch], {
      detached: true,
      cwd: "/",
      stdio: ["pipe", "ignore", "ignore"],
      env: { ...process.env, [LABEL_VARIABLE]: REAPER_LABEL, NODE_OPTIONS: undefined },
    });
    this.#pipe = child.stdin as Socket;
    this.#pipe.on("error", () => {});
    this.#pipe.unref();
    child.unref();
    mkdirSync(this.scratch, { mode: 0o700 });
    writeFileSync(join(this.scratch, OWNER_FILE), String(process.pid));
  }

  /** A number that no other socket, process or folder of this reaper has. */
  nextNumber(): number {
    return ++this.#lastNumber;
  }
}

/** A new path for a socket that only this user can reach. */
export function newSocketPath(): string {
  const reaper = Reaper.get();
  return reaper.sockets.pathOf(`socket-${reaper.nextNumber()}`);
}

export function newProcessLabel(): string {
  const reaper = Reaper.get();
  return `${reaper.label}.${reaper.nextNumber()}.`;
}

export function containerLabels(): Record<string, string> {
  const { label, scratch } = Reaper.get();
  writeFileSync(join(scratch, CONTAINERS_MARK), "");
  return { [CONTAINER_LABEL]: label };
}

/** A new folder that lasts no longer than this process. */
export function scratchFolder(purpose: string, parent = Reaper.get().scratch): string {
  return mkdtempSync(join(parent, `${purpose}-`));
}

/** Has the reaper remove a temporary folder that must lie elsewhere, unless the returned function is called first. */
export function adoptFolder(folder: string): () => void {
  const reaper = Reaper.get();
  const note = join(reaper.scratch, `${ADOPTION_NOTE}${reaper.nextNumber()}`);
  symlinkSync(folder, note);
  return () => rmSync(note, { force: true });
}
