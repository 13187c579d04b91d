import { existsSync, type Stats } from "node:fs";
import { readdir, realpath, stat } from "node:fs/promises";
import { basename, join, posix, relative } from "node:path";
import { InputError, messageOf } from "../base/errors.ts";
import {
  isCredentialPath,
  isInstalled,
  isProgramFile,
  secretFinder,
  secretsIn,
  secretsOfDotenv,
} from "../base/secrets.ts";
import { type GitView, gitViewOf, withFolders } from "./git-view.ts";
import { globFor, type PackAlso, packAlso } from "./pack-also.ts";
import type { SourceCode } from "./source-code.ts";

/** The program, if one is named, goes whatever else is left out. If it holds a secret, nothing goes. */
export type Code = Pick<SourceCode, "folder" | "entries"> & Partial<Pick<SourceCode, "program">>;

export interface SelectOptions {
  /** Picks more to leave out, by its path inside the code's folder. A folder takes all that is in it along. */
  leaveOut?: (path: string) => boolean;
  /** With this, a file that git ignores goes only if its path inside the folder is in the set. */
  gitIgnored?: { unlessRead: ReadonlySet<string> };
  /** Globs of what goes although it would be left out. */
  also?: readonly string[];
  /** Takes everything, for code that was selected before. */
  whole?: boolean;
}

export type Reason = "credentials" | "version control" | "virtual environments" | "git-ignored files";

export interface Selection {
  /** Files and folders, each folder before what is in it. */
  paths: string[];
  /** `line` is where a file that was known by its content has its first secret. */
  leftOut: { path: string; reason: Reason; line?: number }[];
}

/** A folder on the way down, and what it hands to its entries. */
interface Place {
  path: string;
  /** The real paths of this folder and those above it. */
  reals: string[];
  git?: { view: GitView; path: string; real: string };
  /** Why the folder stays behind, but for what is asked for by name. */
  held?: Reason;
  /** It would have been held, and all of it is asked for. */
  isLifted?: boolean;
  /** What git ignores in it is asked for. */
  isWanted?: boolean;
}

/** The one place that decides what of a folder stays behind. Links are followed, since their targets do not travel. */
export async function selectCode(code: Code, options: SelectOptions): Promise<Selection> {
  const root = await realpath(code.folder);
  const selector = new Selector(code, root, options);
  const git = code.entries?.every((entry) => entry === code.program) ? undefined : await selector.gitAt("", root);
  for (const name of code.entries ?? (await readdir(root)).sort())
    await selector.visit(name, { path: "", reals: [root], git, isLifted: options.whole });
  return selector.selection;
}

class Selector {
  readonly selection: Selection = { paths: [], leftOut: [] };
  readonly #findSecret: ReturnType<typeof secretFinder>;
  readonly #also: PackAlso;
  /** Each of these holds its paths' folders too. */
  readonly #program: Set<string>;
  readonly #read: Set<string>;

  constructor(
    code: Code,
    private readonly root: string,
    private readonly options: SelectOptions,
  ) {
    this.#findSecret = secretFinder([...secretsIn(process.env), ...secretsOfDotenv(root)]);
    this.#also = packAlso(options.also ?? []);
    this.#program = new Set(code.program ? withFolders(code.program) : []);
    this.#read = new Set([...(options.gitIgnored?.unlessRead ?? [])].map(posix.normalize).flatMap(withFolders));
  }

  async gitAt(path: string, real: string): Promise<Place["git"]> {
    if (!this.options.gitIgnored || this.options.also?.includes("**")) return undefined;
    const view = await gitViewOf(real);
    return view && { view, path, real };
  }

  async visit(name: string, parent: Place): Promise<void> {
    const path = posix.join(parent.path, name);
    if (name === ".spotcheck" || name === "__pycache__" || this.options.leaveOut?.(path)) return;
    const file = join(this.root, path);
    const real = await realpath(file).catch(() => file);
    const stats = await stat(file).catch((error: Error) => error);
    const found = stats instanceof Error ? undefined : stats;
    // A link to a folder above would never end, and a socket or a pipe has no content.
    if (parent.reals.includes(real) || (found && !found.isFile() && !found.isDirectory())) return;

    const danger = parent.isLifted ? undefined : (parent.held ?? this.#dangerOf(path, real, found));
    const isAskedFor = this.#also.names(path) || (parent.held !== undefined && this.#also.matches(path));
    const place: Place = {
      path,
      reals: [...parent.reals, real],
      git: parent.git,
      held: isAskedFor ? undefined : danger,
      isLifted: parent.isLifted || (danger !== undefined && isAskedFor),
      isWanted: parent.isWanted || this.#also.matches(path),
    };
    const reason = place.held ?? (this.#isIgnored(place, real) ? "git-ignored files" : undefined);
    if (found?.isDirectory()) return this.#visitFolder(place, real, reason);
    const isRead = this.#read.has(path) || this.#read.has(relative(this.root, real));
    if (reason && !this.#program.has(path) && (place.held || !isRead)) this.selection.leftOut.push({ path, reason });
    else if (found) this.#takeUnlessSecret(place, real, isRead);
    else throw new InputError(`Cannot pack ${file}: ${messageOf(stats)}. If it is a broken link, mend or remove it.`);
  }

  #takeUnlessSecret({ path, isLifted }: Place, real: string, isRead: boolean): void {
    const isNeeded = this.#program.has(path) || (isRead && isProgramFile(path));
    const isAllowed = isLifted || this.#also.names(path) || isInstalled(path);
    const line = isAllowed ? undefined : this.#findSecret(real, isNeeded ? Infinity : undefined);
    if (line === undefined) this.selection.paths.push(path);
    else if (!isNeeded) this.selection.leftOut.push({ path, reason: "credentials", line });
    else {
      const globs = [...(this.options.also ?? []), globFor(path)];
      throw new InputError(
        `Line ${line} of ${join(this.root, path)} holds a secret, and the job cannot run without that file, so no code was stored or uploaded. Have the program read the secret from a variable, and give that to the job in \`environment\`, or with --env for a sweep. If it is no secret, add the file to the setting packAlso, or set SPOTCHECK_PACK_ALSO='${globs.join(",")}'.`,
      );
    }
  }

  async #visitFolder(place: Place, real: string, reason: Reason | undefined): Promise<void> {
    const { paths, leftOut } = this.selection;
    const { path, git } = place;
    if (reason && !this.#mayHoldWanted(place, real)) {
      const isEmpty = !place.held && (await readdir(real).catch(() => undefined))?.length === 0;
      if (isEmpty) paths.push(path);
      else leftOut.push({ path, reason });
      return;
    }
    const needsView = git ? git.view.stopsAt(posix.relative(git.path, path)) : existsSync(join(real, ".gitignore"));
    const inner = needsView ? { ...place, git: await this.gitAt(path, real) } : place;
    const packedBefore = paths.push(path);
    const leftBefore = leftOut.length;
    for (const name of (await readdir(real)).sort()) await this.visit(name, inner);
    if (!reason || paths.length > packedBefore) return;
    // Nothing of it goes after all, so it is told of as one.
    paths.pop();
    leftOut.splice(leftBefore, Infinity, { path, reason });
  }

  #mayHoldWanted({ path, held }: Place, real: string): boolean {
    if (this.#program.has(path) || this.#also.namesInside(path)) return true;
    if (held) return false;
    return this.#read.has(path) || this.#read.has(relative(this.root, real)) || this.#also.mayMatchInside(path);
  }

  #isIgnored({ path, git, isLifted, isWanted }: Place, real: string): boolean {
    if (!git || isLifted || isWanted) return false;
    const target = relative(git.real, real);
    return git.view.ignores(posix.relative(git.path, path)) || (!target.startsWith("..") && git.view.ignores(target));
  }

  #dangerOf(path: string, real: string, stats: Stats | undefined): Reason | undefined {
    const isFolder = stats?.isDirectory() ?? false;
    if ([path, real].some((each) => basename(each) === ".git")) return "version control";
    if (isFolder && ["pyvenv.cfg", "conda-meta"].some((mark) => existsSync(join(real, mark))))
      return "virtual environments";
    const isForCredentials = [path, relative(this.root, real)].some((each) => isCredentialPath(each, isFolder));
    return isForCredentials ? "credentials" : undefined;
  }
}
