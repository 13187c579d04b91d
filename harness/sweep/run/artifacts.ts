import { stat } from "node:fs/promises";
import { resolve } from "node:path";
import { glob } from "tinyglobby";
import { FOLDER_PLACEHOLDER } from "../../model/placeholders.ts";
import { digestOfFile } from "../../storage/digest.ts";

const IN_FOLDER = `${FOLDER_PLACEHOLDER}/`;

export interface FoundArtifact {
  path: string;
  file: string;
  inState: boolean;
  /** Changes when it is written. */
  stamp: string;
  modifiedAt: number;
}

/** A plain glob is tried in the checkpoint folder and in the working folder. */
export async function findArtifacts(globs: string[], folder: string, cwd: string): Promise<FoundArtifact[]> {
  if (globs.length === 0) return [];
  const inFolder = globs.filter((each) => !each.startsWith("/")).map((each) => each.replace(IN_FOLDER, ""));
  const elsewhere = globs.filter((each) => !each.startsWith(IN_FOLDER));
  const inside = (await glob(inFolder, { cwd: folder })).map((path) => {
    return { path: IN_FOLDER + path, file: resolve(folder, path), inState: true };
  });
  const outside = (await glob(elsewhere, { cwd, ignore: ["**/node_modules/**"] })).map((path) => {
    return { path, file: resolve(cwd, path), inState: false };
  });
  const found = [...inside, ...outside.filter(({ file }) => !file.startsWith(`${folder}/`))];
  return Promise.all(
    found.map(async (artifact) => {
      const { ino, ctimeNs, size, ctimeMs } = await stat(artifact.file, { bigint: true });
      return { ...artifact, stamp: `${ino} ${ctimeNs} ${size}`, modifiedAt: Number(ctimeMs) };
    }),
  );
}

/** Each artifact's digest, and whether it was written since `before`. */
export function digestArtifacts(before: FoundArtifact[], after: FoundArtifact[]) {
  return Promise.all(
    after.map(async ({ path, file, inState, stamp, modifiedAt }) => {
      const written = !before.some((old) => old.path === path && old.stamp === stamp);
      return { path, inState, written, modifiedAt, digest: await digestOfFile(file) };
    }),
  );
}
