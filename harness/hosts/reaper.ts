import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { compiledScript } from "../base/package-files.ts";
import { LABEL_VARIABLE, REAPER_LABEL } from "./process-table.ts";
import { socketPath } from "./sockets.ts";

export const CONTAINER_LABEL = "spotcheck.run";

export const CONTAINERS_MARK = "used-containers";
export const OWNER_FILE = "owner-pid";
export const ADOPTION_NOTE = "adopted-";

interface Reaper {
  label: string;
  scratch: string;
  /** Held, so that it is not closed early. */
  pipe: Socket;
}

let reaper: Reaper | undefined;
let processCount = 0;
let socketCount = 0;
let adoptionCount = 0;

/**
 * The reaper is a detached process that holds a pipe from this one. However this process ends, SIGKILL included,
 * the pipe closes, and the reaper removes every process, container and scratch folder that carries the label.
 */
function ensureReaper(): Reaper {
  if (reaper) return reaper;
  const label = randomBytes(6).toString("hex");
  const scratch = join(realpathSync(tmpdir()), `spotcheck-${label}`);
  const child = spawn(process.execPath, [compiledScript("hosts/reaper-main.js"), label, scratch], {
    detached: true,
    cwd: "/",
    stdio: ["pipe", "ignore", "ignore"],
    env: { ...process.env, [LABEL_VARIABLE]: REAPER_LABEL, NODE_OPTIONS: undefined },
  });
  const pipe = child.stdin as Socket;
  pipe.on("error", () => {});
  pipe.unref();
  child.unref();
  mkdirSync(scratch, { mode: 0o700 });
  writeFileSync(join(scratch, OWNER_FILE), String(process.pid));
  reaper = { label, scratch, pipe };
  return reaper;
}

/** A new path for a socket that only this user can reach. */
export function newSocketPath(): string {
  return socketPath(ensureReaper().scratch, `socket-${++socketCount}`);
}

export function newProcessLabel(): string {
  return `${ensureReaper().label}.${++processCount}.`;
}

export function containerLabels(): Record<string, string> {
  const { label, scratch } = ensureReaper();
  writeFileSync(join(scratch, CONTAINERS_MARK), "");
  return { [CONTAINER_LABEL]: label };
}

/** A new folder that lasts no longer than this process. */
export function scratchFolder(purpose: string, parent = ensureReaper().scratch): string {
  return mkdtempSync(join(parent, `${purpose}-`));
}

/** Has the reaper remove a temporary folder that must lie elsewhere, unless the returned function is called first. */
export function adoptFolder(folder: string): () => void {
  const note = join(ensureReaper().scratch, `${ADOPTION_NOTE}${++adoptionCount}`);
  symlinkSync(folder, note);
  return () => rmSync(note, { force: true });
}
