import { createWriteStream } from "node:fs";
import { stat } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { Header, Pack, ReadEntry } from "tar";
import type { Progress } from "../base/progress.ts";
import { formatBytes, listed } from "../base/wording.ts";
import { ARCHIVE_FORMAT } from "./archives.ts";
import { globFor } from "./pack-also.ts";
import { type Code, type Selection, type SelectOptions, selectCode } from "./select-code.ts";

export interface PackOptions extends SelectOptions {
  /** Path in the archive to content. Each takes the place of the code's own file of that name. */
  extraFiles?: Record<string, string | Buffer>;
  /** Hears what was left out, how to include it, and the size. */
  progress?: Progress;
  /** True by default. */
  tellsSize?: boolean;
}

const MOST_NAMED = 20;
const FILES_AT_ONCE = 4;

/** Packs a program's code at the root of a `.tar.gz`, without credentials, `.git` and virtual environments. */
export async function packCode(code: Code, archiveFile: string, options: PackOptions = {}): Promise<void> {
  const { extraFiles = {}, leaveOut, progress, tellsSize = true, also = [] } = options;
  const selection = await selectCode(code, {
    ...options,
    leaveOut: (path) => Object.hasOwn(extraFiles, path) || (leaveOut?.(path) ?? false),
  });
  // Each extra file holds one of tar's jobs from the start, and with none left it waits for ever.
  const jobs = FILES_AT_ONCE + Object.keys(extraFiles).length;
  const archive = new Pack({ ...ARCHIVE_FORMAT, jobs, cwd: code.folder, follow: true, noDirRecurse: true });
  const written = pipeline(archive, createWriteStream(archiveFile));
  for (const path of selection.paths) archive.add(path);
  for (const [path, content] of Object.entries(extraFiles)) archive.add(memberOf(path, content));
  archive.end();
  await written;

  if (tellsSize) progress?.(`Packed ${code.folder}: ${formatBytes((await stat(archiveFile)).size)}.`);
  for (const message of describeLeftOut(selection, also)) progress?.(message);
}

function describeLeftOut({ leftOut }: Selection, also: readonly string[]): string[] {
  return [...new Set(leftOut.map(({ reason }) => reason))].map((reason) => {
    const group = leftOut.filter((each) => each.reason === reason);
    const paths = group.map(({ path }) => path);
    const places = group.map(({ path, line = 1 }) => (line > 1 ? `${path} (line ${line})` : path));
    // The variable replaces the setting, so it has to repeat what is there already.
    const globs = [...also, ...paths.slice(0, MOST_NAMED).map(globFor)];
    return `Left out ${reason}: ${listed(places, MOST_NAMED)}. If the job needs them, add them to the setting packAlso, or set SPOTCHECK_PACK_ALSO='${globs.join(",")}'.`;
  });
}

function memberOf(path: string, content: string | Buffer): ReadEntry {
  const bytes = Buffer.from(content);
  const header = new Header({ path, type: "File", mode: 0o644, size: bytes.length, mtime: new Date() });
  return new ReadEntry(header).end(bytes);
}
