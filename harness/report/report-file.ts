// A report replaces only an empty file, or an earlier report of its kind. `--json train.py` is an easy slip.
import { createReadStream, fstatSync, statSync } from "node:fs";
import { mkdir, stat, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { text } from "node:stream/consumers";
import { InputError, messageOf } from "../base/errors.ts";

/** By the option that asks for it: each kind's name, and how this and earlier releases begin it. */
const KINDS = {
  json: ["JSON report", /^\{\s*"version": \d+,\s*("verdict":|"command": ".*",\s*"crashPoints":)/],
  junit: ["JUnit report", /^<\?xml.*\s*<testsuites[^>]*>\s*<testsuite name="spotcheck /],
  html: ["page", /^<!doctype html>.*<title>spotcheck: /s],
  writeBaseline: ["baseline", /^\{\s*"version": \d+,\s*"accepted":/],
  calls: ["count of calls", /^\{(\s*"[\w-]+:\w+": \d+,?)*\s*\}\s*$/],
} as const;
const BEGINNING_BYTES = 1 << 20;

type Kind = keyof typeof KINDS;
const ALL_KINDS = Object.keys(KINDS) as Kind[];

/** Call it before the work starts, so that none is spent on a report that would be refused. */
export async function requireReportPaths(paths: Partial<Record<Kind, string>>): Promise<void> {
  for (const kind of ALL_KINDS) await requireReplaceable(paths[kind], kind);
}

/** Does nothing without a path. */
export async function writeReport(path: string | undefined, content: string): Promise<void> {
  if (!path) return;
  // The work may have put a file there.
  await requireReplaceable(
    path,
    ALL_KINDS.find((kind) => KINDS[kind][1].test(content)),
  );
  await putReport(path, content, writeFile);
}

/** Writes to a path that has been checked. */
export async function putReport(
  path: string,
  content: string,
  write: (path: string, content: string) => Promise<void>,
): Promise<void> {
  try {
    const stream = ownStreamAt(path);
    if (stream) return await new Promise((resolve) => stream.write(content, () => resolve()));
    await mkdir(dirname(path), { recursive: true });
    await write(path, content);
  } catch (error) {
    throw new InputError(
      `Cannot write the report ${path}: ${messageOf(error)}. Give a path in a folder that can be written.`,
      { cause: error },
    );
  }
}

async function requireReplaceable(path: string | undefined, kind: Kind | undefined): Promise<void> {
  if (!path) return;
  const beginning = await beginningOf(path);
  if (beginning === undefined || (kind && KINDS[kind][1].test(beginning))) return;
  throw new InputError(
    `${path} is not replaced, since it is no earlier ${kind ? KINDS[kind][0] : "report"} of spotcheck's. Give the report another path, or delete that file first.`,
  );
}

/** How a file begins, or `undefined` if there is nothing at this path that a report could harm. */
export async function beginningOf(path: string): Promise<string | undefined> {
  const found = await stat(path).catch(() => undefined);
  if (!found?.isFile() || found.size === 0 || ownStreamAt(path)) return undefined;
  return text(createReadStream(path, { end: BEGINNING_BYTES })).catch(() => "");
}

/** Standard output may be a log file, which opening /dev/stdout anew would empty. */
function ownStreamAt(path: string): NodeJS.WriteStream | undefined {
  const found = statSync(path, { bigint: true, throwIfNoEntry: false });
  return [process.stdout, process.stderr].find((_, index) => {
    // In a worker thread the streams have no descriptor of their own.
    const { dev, ino } = fstatSync(index + 1, { bigint: true });
    return dev === found?.dev && ino === found.ino;
  });
}
