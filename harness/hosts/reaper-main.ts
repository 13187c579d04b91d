// The reaper's own process: see reaper.ts.
import { text } from "node:stream/consumers";
import { processesLabelled, signalAll } from "./process-table.ts";
import { CONTAINER_LABEL } from "./reaper.ts";
import { removeFolder } from "./remove-folder.ts";

const [label, scratch] = process.argv.slice(2);
if (!label || !scratch) throw new Error("usage: reaper-main LABEL SCRATCH_FOLDER");

const notes = await text(process.stdin).catch(() => "containers");
await signalAll(() => processesLabelled(`${label}.`), "SIGKILL");
try {
  if (notes.includes("containers")) await removeContainers();
} finally {
  await removeFolder(scratch);
}

async function removeContainers(): Promise<void> {
  const { getContainerRuntimeClient } = await import("testcontainers");
  const engine = (await getContainerRuntimeClient()).container.dockerode;
  const filters = { label: [`${CONTAINER_LABEL}=${label}`] };
  const containers = await engine.listContainers({ all: true, filters });
  await Promise.allSettled(containers.map(({ Id }) => engine.getContainer(Id).remove({ force: true, v: true })));
}
