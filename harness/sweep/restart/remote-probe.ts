// The probe travels to a job with its code, and what it saw comes back in the job's output archive.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { EventBody } from "../../history/events.ts";
import { PROBE_FOLDER, probeEventsIn } from "../../hosts/probe.ts";
import { scratchFolder } from "../../hosts/reaper.ts";
import { removeFolder } from "../../hosts/remove-folder.ts";
import { PROBE_NOTES } from "../../sagemaker/contract/tree.ts";
import type { Run } from "../../sagemaker/launcher/run.ts";
import type { Session } from "../../sagemaker/launcher/session.ts";
import { unpack } from "../../storage/archives.ts";
import { joinUri } from "../../storage/locations.ts";
import { ON_HOST } from "../run/live-history.ts";

/** The probe takes the folder above its own for spotcheck's, so that must hold none of the user's code. */
const IN_THE_CODE = "spotcheck_python/site";

/** The lines of an entry point that load the probe into every interpreter that it starts. */
export const LOAD_PROBE = `mkdir -p "$SM_OUTPUT_DATA_DIR"
export SPOTCHECK_PROBE_FILE="$SM_OUTPUT_DATA_DIR/${PROBE_NOTES}"
export PYTHONPATH="$PWD/${IN_THE_CODE}:$PYTHONPATH"
`;

/** Path in the code's archive to content. */
export function probeFiles(): Record<string, Buffer> {
  const sources = readdirSync(PROBE_FOLDER, { recursive: true, encoding: "utf8" }).filter((path) => /\.py$/.test(path));
  return Object.fromEntries(sources.map((path) => [`${IN_THE_CODE}/${path}`, readFileSync(join(PROBE_FOLDER, path))]));
}

/** None for a job that left no such file, as one without PyTorch or JAX does. */
export async function probeEventsOf({ name, description }: Run, session: Session): Promise<EventBody[]> {
  const uri = joinUri(description.OutputDataConfig?.S3OutputPath ?? "", name, "output", "output.tar.gz");
  const folder = scratchFolder("output");
  try {
    await session.download(uri, folder);
    await unpack(join(folder, "output.tar.gz"), folder);
    return probeEventsIn(readFileSync(join(folder, PROBE_NOTES), "utf8"), ON_HOST);
  } catch {
    return [];
  } finally {
    await removeFolder(folder);
  }
}
