import { cp, mkdir, readdir } from "node:fs/promises";
import { join } from "node:path";
import { undefinedIfMissing } from "../../base/errors.ts";
import { pack } from "../../storage/archives.ts";
import { uploadFolder } from "../../storage/folders.ts";
import type { Storage } from "../../storage/storage.ts";
import type { Tree } from "../contract/tree.ts";

/** Merges every host's `model/` and `output/data/` and uploads them. The first host wins a clash of names. */
export async function uploadArtifacts(
  trees: Tree[],
  scratch: string,
  output: Storage,
  compress: boolean,
): Promise<void> {
  const artifacts = { model: trees.map((tree) => tree.model), output: trees.map((tree) => tree.outputData) };
  for (const [name, folders] of Object.entries(artifacts)) {
    const filled: string[] = [];
    for (const folder of folders) if ((await readdir(folder).catch(undefinedIfMissing))?.length) filled.push(folder);
    if (filled.length === 0) continue;
    const merged = filled.length === 1 ? (filled[0] as string) : await merge(filled, join(scratch, name));
    if (!compress) {
      await uploadFolder(merged, output.at(name));
      continue;
    }
    const archive = join(scratch, `${name}.tar.gz`);
    await pack(merged, archive);
    await output.upload(archive, `${name}.tar.gz`);
  }
}

async function merge(folders: string[], into: string): Promise<string> {
  await mkdir(into);
  for (const folder of folders.toReversed()) await cp(folder, into, { recursive: true, verbatimSymlinks: true });
  return into;
}
