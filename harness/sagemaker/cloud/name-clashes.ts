// Where several hosts write one name, AWS keeps one of the files and says nothing.
import { join } from "node:path";
import { digestOfFile } from "../../base/digest.ts";
import { groupBy } from "../../base/group-by.ts";
import { listed } from "../../base/wording.ts";
import { digestOfObject } from "../../storage/between-stores.ts";
import { joinUri } from "../../storage/locations.ts";
import type { Storage } from "../../storage/storage.ts";
import { filesUnder } from "../../storage/walk.ts";
import type { Instance } from "./instance.ts";
import type { JobRecord } from "./job-record.ts";
import type { Platform } from "./platform.ts";

/** The files that one host wrote in one of its folders. */
interface HostFiles {
  host: string;
  folder: string;
  keys: string[];
}

interface EndedAttempt {
  instances: Instance[];
  /** For each instance, the checkpoint files that it wrote itself. Those that it only restored clash with nothing. */
  checkpointKeys: string[][];
  /** An interrupted attempt's artifacts are never uploaded. */
  interrupted: boolean;
}

/** Warns of each file of which the hosts left different content, and says whose was kept. */
export async function warnOfClashes(
  job: JobRecord,
  { instances, checkpointKeys, interrupted }: EndedAttempt,
  platform: Platform,
): Promise<void> {
  const filesIn = (part: "model" | "outputData" | "intermediate") =>
    Promise.all(
      instances.map(async ({ plan, tree }): Promise<HostFiles> => {
        // A container may leave files that this user cannot read.
        const files = await filesUnder(tree[part], { onBadName: ({ message }) => job.warn(message) }).catch(() => []);
        return { host: plan.name, folder: tree[part], keys: files.map(({ key }) => key) };
      }),
    );
  const warnOf = async (where: string, hosts: HostFiles[], syncedTo?: string) => {
    const clashes = await clashesAmong(hosts, syncedTo ? await platform.storage(syncedTo) : undefined);
    if (clashes.length === 0) return;
    job.warn(
      `Hosts wrote different content under one name in ${where}: ${listed(clashes)}. AWS keeps any one of them, and says nothing. Put the host in the file's name, or write it on one host only.`,
    );
  };

  const checkpoints = instances.map(({ plan, checkpoints: folder }, index) => {
    return { host: plan.name, folder, keys: checkpointKeys[index] ?? [] };
  });
  await warnOf("the checkpoint folder", checkpoints, job.request.CheckpointConfig?.S3Uri);
  const output = /^"?(s3:\/\/[^"]+)/.exec(job.request.HyperParameters?.sagemaker_s3_output ?? "")?.[1];
  if (output)
    await warnOf(
      "output/intermediate",
      await filesIn("intermediate"),
      joinUri(output, job.name, "output/intermediate"),
    );
  if (interrupted) return;
  await warnOf("model/", await filesIn("model"));
  await warnOf("output/data/", await filesIn("outputData"));
}

/** What was kept is what `syncedTo` holds. Without it the folders are merged, and the first host wins. */
async function clashesAmong(hosts: HostFiles[], syncedTo?: Storage): Promise<string[]> {
  const files = hosts.flatMap(({ host, folder, keys }) => keys.map((key) => ({ host, key, path: join(folder, key) })));
  const clashes: string[] = [];
  for (const [key, copies] of groupBy(files, (file) => file.key)) {
    if (copies.length < 2) continue;
    const digests = await Promise.all(copies.map(({ path }) => digestOfFile(path).catch(() => undefined)));
    if (new Set(digests.filter(Boolean)).size < 2) continue;
    // A store that is down must not fail the job for the sake of a warning.
    const kept = syncedTo ? await storedDigest(syncedTo, key).catch(() => undefined) : digests[0];
    const winner = kept && copies[digests.indexOf(kept)]?.host;
    const outcome = winner ? `${winner}'s was kept` : "none was found in S3";
    clashes.push(`${key} (${listed(copies.map(({ host }) => host))}; ${outcome})`);
  }
  return clashes;
}

async function storedDigest(storage: Storage, key: string): Promise<string | undefined> {
  const object = await storage.stat(key);
  return object && digestOfObject(storage, object);
}
