import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { callsOnStandIn, MOUNT_CALLS, REFUSED } from "../fixtures/clusters/mounts.ts";
import { conclude } from "./results.ts";

/** Makes each kind of call in a new folder of a real mount, and under `--storage`. The folder is left there. */
export default async function mounts([storage, mounted]: string[]): Promise<void> {
  if ((storage !== "mountpoint" && storage !== "gcsfuse") || !mounted)
    throw new Error("Give mountpoint or gcsfuse, and a folder at which an empty test bucket is mounted.");
  const folder = mkdtempSync(join(mounted, "calls-"));
  const real: Record<string, string> = JSON.parse((await execa`python3 ${MOUNT_CALLS} ${folder}`).stdout);
  const stoodIn = await callsOnStandIn(storage);
  for (const [call, answer] of Object.entries(real)) {
    const pinned = REFUSED[storage][call] ?? "done";
    conclude(
      `${call}: ${answer}`,
      stoodIn[call] !== answer && `The stand-in gives: ${stoodIn[call]}`,
      pinned !== answer && `CI expects: ${pinned}`,
    );
  }
}
