import { lstat, readdir, readFile, readlink, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { hasCode } from "../base/errors.ts";
import { processesLabelled, signalAll } from "./process-table.ts";
import { ADOPTION_NOTE, CONTAINER_LABEL, CONTAINERS_MARK, OWNER_FILE } from "./reaper.ts";
import { removeFolder } from "./remove-folder.ts";
import { type Kept, putBackNoted } from "./set-aside.ts";

/** Removes the processes, containers, networks and scratch folder that carry a run's label. `isPrompt` says that it has only just died. */
export async function removeRun(label: string, scratch: string, isPrompt: boolean): Promise<Kept[]> {
  const kept: Kept[] = [];
  await signalAll(() => processesLabelled(`${label}.`), "SIGKILL");
  try {
    for (const name of await readdir(scratch).catch(() => [])) {
      if (name.startsWith(ADOPTION_NOTE)) await removeFolder(await readlink(join(scratch, name)));
      else kept.push(...(await putBackNoted(join(scratch, name), isPrompt)));
    }
    if (await stat(join(scratch, CONTAINERS_MARK)).catch(() => false)) await removeContainers(label);
  } finally {
    await removeFolder(scratch);
  }
  return kept;
}

/** For runs whose reaper died with them, as in a reboot. Returns their scratch folders, and what could not be put back. */
export async function removeDeadRuns(): Promise<{ removed: string[]; kept: Kept[] }> {
  const removed: string[] = [];
  const kept: Kept[] = [];
  for (const name of await readdir(tmpdir())) {
    const label = /^spotcheck-([0-9a-f]{12})$/.exec(name)?.[1];
    const scratch = join(tmpdir(), name);
    const owner = label && Number(await readFile(join(scratch, OWNER_FILE), "utf8").catch(() => ""));
    if (!label || !owner || isAlive(owner)) continue;
    // Its notes name folders to remove, so another user's must not be followed.
    if ((await lstat(scratch).catch(() => undefined))?.uid !== process.getuid?.()) continue;
    kept.push(...(await removeRun(label, scratch, false)));
    removed.push(scratch);
  }
  return { removed, kept };
}

function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return !hasCode(error, "ESRCH");
  }
}

async function removeContainers(label: string): Promise<void> {
  const { containerEngine } = await import("./container.ts");
  const docker = (await containerEngine()).container.dockerode;
  const filters = { label: [`${CONTAINER_LABEL}=${label}`] };
  const containers = await docker.listContainers({ all: true, filters });
  await Promise.allSettled(containers.map(({ Id }) => docker.getContainer(Id).remove({ force: true, v: true })));
  await Promise.allSettled((await docker.listNetworks({ filters })).map(({ Id }) => docker.getNetwork(Id).remove()));
}
