import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { messageOf, SetupError } from "../base/errors.ts";
import { findProgram } from "../hosts/find-program.ts";
import { runTool } from "../hosts/process.ts";
import { scratchFolder } from "../hosts/reaper.ts";
import { removeFolder } from "../hosts/remove-folder.ts";

/** What git makes of the paths under one folder. */
export interface GitView {
  /** Git lists no folder that is empty, so those count as ignored too. */
  ignores(path: string): boolean;
  /** Whether git does not look inside: a submodule, another repository or a link, which needs a view of its own. */
  stopsAt(path: string): boolean;
}

// Asking for what is kept spares git the walk through ignored data.
const LIST_KEPT = ["-c", "core.quotePath=false", "ls-files", "--cached", "--others", "--exclude-standard"];
// Inside a git hook, these name the hook's repository.
const OTHER_REPOSITORY = /^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|PREFIX)$/;

/** Gives nothing for a folder that needs no git: one outside any repository, on a machine that has none. */
export async function gitViewOf(folder: string): Promise<GitView | undefined> {
  const root = repositoryAround(folder);
  if (!root && !existsSync(join(folder, ".gitignore")) && !findProgram("git")) return undefined;
  const lines = await listKept(folder, root).catch((error) => {
    throw new SetupError(
      `Cannot ask git which files of ${folder} it ignores: ${messageOf(error)}\nInstall git, or send those too with SPOTCHECK_PACK_ALSO='**'.`,
      { cause: error },
    );
  });
  const leaves = new Set(lines.split("\n").map((line) => unquoted(line).replace(/\/$/, "").normalize()));
  const kept = new Set([...leaves].flatMap(withFolders));
  const stopsAt = (path: string) => leaves.has(path.normalize());
  return { stopsAt, ignores: (path) => !kept.has(path.normalize()) && !withFolders(path).some(stopsAt) };
}

/** "a/b/c" gives itself, "a/b" and "a". */
export function withFolders(path: string): string[] {
  return path.split("/").map((_, index, names) => names.slice(0, names.length - index).join("/"));
}

async function listKept(folder: string, root: string | undefined): Promise<string> {
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !OTHER_REPOSITORY.test(name)));
  const git = (...words: string[]) => runTool(["git", ...words], { cwd: folder, env });
  const listed = root && (await git(...LIST_KEPT).catch(() => undefined));
  if (listed !== undefined) return listed;
  // With no repository, or another user's, an empty one still lets git read the .gitignore files.
  const empty = scratchFolder("git");
  try {
    await git("init", "--quiet", "--bare", empty);
    return await git(`--git-dir=${empty}`, `--work-tree=${root ?? folder}`, ...LIST_KEPT);
  } finally {
    await removeFolder(empty);
  }
}

function repositoryAround(folder: string): string | undefined {
  if (existsSync(join(folder, ".git"))) return folder;
  return dirname(folder) === folder ? undefined : repositoryAround(dirname(folder));
}

const ESCAPES: Record<string, string> = { a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };

/** Git writes a name with a quote or a control character in it as C would. */
function unquoted(line: string): string {
  if (!line.startsWith('"')) return line;
  return line
    .slice(1, -1)
    .replace(/\\(\d{3}|.)/g, (_, code: string) =>
      code.length === 3 ? String.fromCharCode(Number.parseInt(code, 8)) : (ESCAPES[code] ?? code),
    );
}
