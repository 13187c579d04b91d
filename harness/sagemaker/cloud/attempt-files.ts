// What only the platform can see of an attempt's disks, as they are about to be removed.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../../base/errors.ts";
import type { EventBody } from "../../history/events.ts";
import { readMetricFile } from "../../history/reader/metric-files.ts";
import type { MetricFolder } from "../../history/reader/rows-gone.ts";
import { filesUnder } from "../../storage/walk.ts";
import { digestsUnder } from "../contract/file-digests.ts";
import { MODEL_PATH } from "../contract/tree.ts";

/** The model of an attempt that died before it could be uploaded. The first host wins a clash of names. */
export async function modelLeftIn(folders: string[], attempt: number): Promise<EventBody[]> {
  try {
    const files = (await Promise.all(folders.toReversed().map((folder) => digestsUnder(folder)))).flat();
    const common = { type: "artifact", attempt, written: true, inState: false, isShipped: true } as const;
    const digests = new Map(files.map(({ key, digest }) => [key, digest]));
    return [...digests].map(([key, digest]) => ({ ...common, path: `${MODEL_PATH}/${key}`, digest }));
  } catch (error) {
    // A container may leave files that this user cannot read.
    return [{ type: "file-unread", attempt, path: MODEL_PATH, because: "no access", detail: messageOf(error) }];
  }
}

export interface CheckpointFolder {
  folder: string;
  /** The keys that this host has written. */
  written: string[];
}

/** Every host has a copy of each restored file. A file is its writer's, and is gone once any host has deleted it. */
export async function metricFilesIn(hosts: CheckpointFolder[], isFinished = false): Promise<MetricFolder> {
  const [first = ""] = hosts.map(({ folder }) => folder);
  const listed = await filesUnder(first, { onBadName() {} }).catch(() => []);
  const onAll = listed.filter(({ key }) => hosts.every(({ folder }) => existsSync(join(folder, key))));
  const paths = new Map([
    ...onAll.map(({ key }) => [key, join(first, key)] as const),
    ...hosts.flatMap(({ folder, written }) => written.map((key) => [key, join(folder, key)] as const)),
  ]);
  return new Map(
    [...paths].flatMap(([key, path]) => {
      const file = readMetricFile(path, { isFinished });
      return file ? [[key, file] as const] : [];
    }),
  );
}
