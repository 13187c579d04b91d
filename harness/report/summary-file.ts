// A summary is appended, so that the steps of a build can share one file. `--summary train.py` is an easy slip.
import { constants, existsSync } from "node:fs";
import { access, appendFile, realpath, stat } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { InputError, messageOf } from "../base/errors.ts";
import { printProgress } from "../base/progress.ts";
import { mask } from "../base/secrets.ts";
import type { Overview } from "./overview.ts";
import { isInside } from "./paths.ts";
import { beginningOf, putReport } from "./report-file.ts";

/** GitHub takes 65,536 characters in a comment. */
const MOST_BYTES = 60_000;
/** GitHub drops a step's whole summary if it is any larger. */
const LARGEST_FILE = 1024 * 1024;
/** The end of that is kept for the verdicts of later runs, without their details. */
const KEPT_FOR_VERDICTS = 64 * 1024;

const OWN_HEADING = /^\s*## spotcheck \w+: [A-Z]+ /;

/** Call it before the work starts, so that none is spent on a summary that would be refused. */
export async function requireSummaryPath(path: string | undefined): Promise<void> {
  if (!path) return;
  if ((await stat(path).catch(() => undefined))?.isDirectory())
    throw new InputError(`The summary cannot go to ${path}, which is a folder. Name a file, such as summary.md.`);
  let existing = resolve(path);
  while (!existsSync(existing)) existing = dirname(existing);
  await access(existing === resolve(path) ? existing : `${existing}/.`, constants.W_OK).catch((cause) => {
    throw new InputError(`Cannot write the summary ${path}: ${messageOf(cause)}. Give a path that can be written.`, {
      cause,
    });
  });
  const beginning = await beginningOf(path);
  if (beginning === undefined || OWN_HEADING.test(beginning) || isStepSummary(path)) return;
  if (/\.(md|markdown)$/i.test(await realpath(path))) return;
  throw new InputError(
    `The summary is not appended to ${path}, since that is no Markdown file. Give it a new file, or one whose name ends in .md.`,
  );
}

/** Does nothing without a path. */
export async function appendSummary(path: string | undefined, overview: Overview): Promise<void> {
  if (!path) return;
  // The work may have put a file there.
  await requireSummaryPath(path);
  const found = await stat(path).catch(() => undefined);
  const size = found?.isFile() ? found.size : 0;
  // A relative link leads somewhere only from a file that is uploaded along with the pages.
  const travels = isInside(".", path) && !isStepSummary(path);
  const { markdownOf } = await import("./markdown.ts");
  const markdown = markdownOf(overview, {
    mostBytes: Math.min(MOST_BYTES, LARGEST_FILE - KEPT_FOR_VERDICTS - size),
    folder: travels ? dirname(resolve(path)) : undefined,
    runUrl: runUrlIn(process.env),
  });
  const content = size > 0 ? `\n\n${markdown}` : markdown;
  if (size + Buffer.byteLength(content) <= LARGEST_FILE) return putReport(path, content, appendFile);
  printProgress(
    `No summary was added to ${path}, since GitHub shows none above 1 MiB. Empty it, or name another file.`,
  );
}

/** Runs the work. If that throws, the summary says so, since a missing one is easily taken for nothing to report. */
export async function summarisingErrors<Result>(
  { path, command, secrets }: { path: string | undefined; command: string; secrets: string[] },
  work: () => Promise<Result>,
): Promise<Result> {
  await requireSummaryPath(path);
  try {
    return await work();
  } catch (error) {
    const details = mask(messageOf(error), secrets);
    await appendSummary(path, {
      command,
      outcome: "error",
      headline: "It ended without a verdict.",
      entries: [{ name: `spotcheck ${command}`, outcome: "error", details }],
    }).catch((another) => printProgress(messageOf(another)));
    throw error;
  }
}

function isStepSummary(path: string): boolean {
  const { GITHUB_STEP_SUMMARY } = process.env;
  return Boolean(GITHUB_STEP_SUMMARY && resolve(GITHUB_STEP_SUMMARY) === resolve(path));
}

function runUrlIn({ GITHUB_SERVER_URL, GITHUB_REPOSITORY, GITHUB_RUN_ID, CODEBUILD_BUILD_URL }: NodeJS.ProcessEnv) {
  const isOnGitHub = GITHUB_SERVER_URL && GITHUB_REPOSITORY && GITHUB_RUN_ID;
  return isOnGitHub ? `${GITHUB_SERVER_URL}/${GITHUB_REPOSITORY}/actions/runs/${GITHUB_RUN_ID}` : CODEBUILD_BUILD_URL;
}
