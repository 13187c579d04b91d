import { createWriteStream } from "node:fs";
import { readdir } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { Header, Pack, ReadEntry } from "tar";
import { ARCHIVE_FORMAT } from "./archives.ts";
import type { SourceCode } from "./source-code.ts";

export interface PackOptions {
  /** Picks more to leave out, by its path inside the code's folder. A folder takes all that is in it along. */
  leaveOut?: (path: string) => boolean;
  /** Path in the archive to content. Each takes the place of the code's own file of that name. */
  extraFiles?: Record<string, string | Buffer>;
}

// Earlier runs' evidence and version control would otherwise travel with a source folder of ".".
const NEVER_CODE = /(^|\/)(\.git|\.spotcheck|__pycache__)(\/|$)/;

/** Packs a program's code at the root of a `.tar.gz`. Links are followed, since their targets do not travel. */
export async function packCode(
  code: Pick<SourceCode, "folder" | "entries">,
  archiveFile: string,
  options: PackOptions = {},
): Promise<void> {
  const entries = code.entries ?? (await readdir(code.folder));
  const archive = new Pack({
    ...ARCHIVE_FORMAT,
    cwd: code.folder,
    follow: true,
    filter: (path, source) => source instanceof ReadEntry || !isLeftOut(path, options),
  });
  const written = pipeline(archive, createWriteStream(archiveFile));
  for (const path of entries) archive.add(path);
  for (const [path, content] of Object.entries(options.extraFiles ?? {})) archive.add(memberOf(path, content));
  archive.end();
  await written;
}

/** The one place that decides what of a folder stays behind. */
function isLeftOut(path: string, { leaveOut, extraFiles = {} }: PackOptions): boolean {
  if (NEVER_CODE.test(path)) return true;
  if (Object.hasOwn(extraFiles, path)) return true;
  return leaveOut?.(path) ?? false;
}

function memberOf(path: string, content: string | Buffer): ReadEntry {
  const bytes = Buffer.from(content);
  const header = new Header({ path, type: "File", mode: 0o644, size: bytes.length, mtime: new Date() });
  return new ReadEntry(header).end(bytes);
}
