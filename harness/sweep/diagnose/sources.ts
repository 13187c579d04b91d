// The lines that a finding points at: the user's own first, and then the library's.
import { patternOf } from "../../base/names.ts";
import { excerptOf } from "../../base/source-text.ts";
import type { SourceLine } from "../../model/findings.ts";
import type { Cause } from "./cause.ts";
import { loopsAtJoin } from "./loops.ts";
import type { Loss } from "./losses.ts";
import { type FileUse, type Frame, type Site, siteOf, statementOf } from "./notes.ts";
import { payloadOf } from "./payload.ts";
import {
  deleterOf,
  firstReadIn,
  firstWriteIn,
  listerOf,
  mainFileOf,
  readerOf,
  renamerOf,
  type Scene,
  writerOf,
} from "./scene.ts";

type Role = SourceLine["role"];
type Pointer = [role: Role, site: Site | undefined];

export function sourcesOf(
  scene: Scene,
  losses: Loss[],
  cause: Cause | undefined,
  onDisk: (file: string) => string,
): SourceLine[] {
  const own = [
    ...losses.flatMap((loss) => pointersOfLoss(loss, scene)),
    ...(cause ? pointersOfCause(cause, scene) : []),
  ];
  const failed: Pointer = ["error", scene.restarts.find(({ exception }) => exception)?.exception];
  const pointers = own.some(([, site]) => site) ? own : [failed[1] ? failed : undefined, ...usualPointers(scene)];
  const known = pointers.flatMap((each) => (each?.[1] ? withInner(each[0], each[1], scene) : []));
  const users = known.flatMap(({ role, site }): SourceLine[] => {
    // A wrapper that only passes on its arguments says nothing of which save this is.
    const isOwn = ({ statement }: Frame) => !statement?.calls.some((call) => call.arguments[0]?.kind === "Starred");
    const { file, line, statement } = site.frames.findLast(isOwn) ?? site.frames.at(-1) ?? {};
    const first = statement?.line ?? line;
    return file && first
      ? [{ file: scene.nameOf(file), line: first, role, excerpt: excerptOf(onDisk(file), first) }]
      : [];
  });
  const libraries = known.flatMap(({ role, site }): SourceLine[] => {
    const frame = libraryFrameOf(site);
    const top = frame?.file.lastIndexOf(`/${frame.module.split(".")[0]}/`) ?? -1;
    return frame
      ? [
          {
            file: frame.file,
            line: frame.line,
            role,
            inLibrary: frame.file.slice(top + 1),
            excerpt: excerptOf(frame.file, frame.line),
          },
        ]
      : [];
  });
  const elsewhere = linesOutsidePython(cause, scene).flatMap(([role, file, line]): SourceLine[] =>
    file && line ? [{ file: scene.nameOf(file), line, role, excerpt: excerptOf(onDisk(file), line) }] : [],
  );
  const all = [...elsewhere, ...users, ...libraries];
  return all.filter((each) => all.find(({ file, line }) => file === each.file && line === each.line) === each);
}

/** The lines that no stepped run shows: those of a shell script, and the one at which ranks wait. */
function linesOutsidePython(
  cause: Cause | undefined,
  { waiting }: Scene,
): [Role, string | undefined, number | undefined][] {
  if (cause?.is === "new folder") return [["make", cause.spot?.file, cause.spot?.line]];
  if (cause?.is !== "lost warning") return [["loop", waiting?.file, waiting?.line]];
  const { how, script: { file, launch, trap, isInline } = {}, job } = cause;
  const inTrap = isInline ? undefined : (how === "no wait" || how === "by srun" ? trap?.kill : trap?.body)?.line;
  const lines: ReturnType<typeof linesOutsidePython> = [
    ["launch", file, launch?.line],
    ["handler", file, inTrap],
  ];
  const isInTrap = how === "no wait" || how === "not passed on" || how === "by srun";
  const directive = job?.warning?.line ?? job?.warning?.withB[0]?.line;
  return [...(isInTrap ? lines.toReversed() : lines), ["directive", job?.script, directive]];
}

/** `with open(path)` only opens the file. What loads or saves stands inside it, and says more unless the opening tore it. */
function withInner(role: Role, site: Site, { savers, restarts }: Scene): { role: Role; site: Site }[] {
  const outer = statementOf(site);
  const inner = [...restarts, ...savers]
    .flatMap(({ statements }) => statements)
    .find(
      ({ file, blocks, calls }) =>
        outer?.kind === "With" && file === outer.file && blocks[0]?.line === outer.line && calls.length > 0,
    );
  const sites = !inner
    ? [site]
    : role === "write"
      ? [site, siteOf(inner)]
      : [{ ...siteOf(inner), library: site.library }];
  return sites.map((each) => ({ role, site: each }));
}

/** The deepest in the package that the user's line called. Python's own modules say nothing. */
function libraryFrameOf({ library }: Site) {
  const installed = library.filter(({ file }) => file.includes("-packages/"));
  const [top] = installed[0]?.module.split(".") ?? [];
  return installed.findLast(
    ({ module, function: name }) => module.split(".")[0] === top && !/^__(init|enter)__$|^_open_/.test(name),
  );
}

function usualPointers(scene: Scene, path = mainFileOf(scene) ?? ""): Pointer[] {
  return [
    ["load", (readerOf(scene, path) ?? firstReadIn(scene))?.site],
    ["save", (writerOf(scene, path) ?? firstWriteIn(scene))?.site],
  ];
}

function pointersOfLoss({ why }: Loss, scene: Scene): Pointer[] {
  const path = (why && "held" in why && why.held?.path) || mainFileOf(scene) || "";
  const [load, write] = usualPointers(scene, path) as [Pointer, Pointer];
  const payload = payloadOf(scene, path);
  const save: Pointer[] = [write, ["save", payload?.site]];
  // A file that the restart never opens is dropped where the others are loaded.
  const dropping = readerOf(scene, path) ? load : (usualPointers(scene)[0] as Pointer);
  switch (why?.is) {
    case undefined:
      return [load, write];
    case "never saved":
    case "saved at another moment":
      return save;
    case "not loaded":
      return [["make", why.by], dropping];
    case "saved too early":
      return [...save, ["change", why.by]];
    case "saved otherwise":
      return [...save, ["load", why.by]];
    case "rounded":
      return why.when === "saved" ? save.toReversed() : [["load", why.by], load];
    case "another place":
      return [["load", why.by], load];
    case "another rank":
      return why.held ? [["load", why.by], load] : [...save, ["load", why.by]];
    case "overwritten":
      return [["overwrite", why.by], why.loadedBy ? ["load", why.loadedBy] : load];
    case "off by one":
      return [["load", why.by], ["loop", why.loop], write];
    case "made anew":
      return [["make", why.by], ["load", why.before], write];
    case "replaced":
    case "kept too long":
      return [["load", why.by], load];
    case "done again":
      return [["change", why.by], write];
    case "begins the epoch again":
    case "shuffles anew":
    case "new workers":
      return [["load", why.by], write];
  }
}

function pointersOfCause(cause: Cause, scene: Scene): Pointer[] {
  const at = (role: Role, use: FileUse | undefined): Pointer => [role, use?.site];
  const failed: Pointer = ["read", scene.restarts.find(({ exception }) => exception)?.exception];
  switch (cause.is) {
    case "unfinished file":
      return [at("write", writerOf(scene, cause.path)), at("read", readerOf(scene, cause.path))];
    case "unfinished save":
      return [
        at("write", writerOf(scene, cause.missing ?? "") ?? firstWriteIn(scene)),
        failed,
        at("search", listerOf(scene)),
      ];
    case "pointer first":
      return [at("write", writerOf(scene, cause.pointer)), at("write", writerOf(scene, cause.missing)), failed];
    case "two saves": {
      const writes = [cause.fresh, cause.old].map((path) => writerOf(scene, path)?.site);
      const isByOneHelper = statementOf(writes[0]) === statementOf(writes[1]);
      const callers = writes.map((site) =>
        site && isByOneHelper ? { ...site, frames: site.frames.slice(0, -1) } : site,
      );
      return [
        ...callers.map((site): Pointer => ["write", site?.frames.length ? site : writes[0]]),
        at("read", readerOf(scene, cause.old)),
      ];
    }
    case "left over":
      return [["write", failed[1]], at("search", listerOf(scene))];
    case "old save gone":
      return [cause.isDeleted ? at("delete", deleterOf(scene, cause.path)) : at("write", writerOf(scene, cause.path))];
    case "newest save deleted":
    case "half deleted":
    case "old save forgotten":
      return [at("delete", deleterOf(scene, cause.path)), failed];
    case "older save read":
      return [at("search", listerOf(scene)), at("read", readerOf(scene, cause.read))];
    case "numbered again":
      return [at("write", writerOf(scene, cause.path))];
    case "full count again":
    case "position not restored": {
      const [loop] = scene.joins.slice(0, 1).flatMap(loopsAtJoin);
      return loop ? [["loop", siteOf(loop)], ...usualPointers(scene)] : [];
    }
    case "reads nothing":
      return [at("search", listerOf(scene)), at("save", firstWriteIn(scene))];
    case "signal in a save":
    case "signal in a step":
    case "unlike other saves":
    case "ranks stop apart":
    case "pointer of the handler":
    case "no save on the signal":
      return [
        ["handler", scene.savers.flatMap(({ handlers }) => [...handlers.values()])[0]],
        at("save", firstWriteIn(scene)),
      ];
    case "refused by the mount":
      return [["write", failed[1] ?? writerOf(scene, cause.path)?.site]];
    case "goes on after a failed write": {
      const { did, path } = cause.next;
      const next = did === "renaming" ? at("write", renamerOf(scene, path)) : at("delete", deleterOf(scene, path));
      return [next, at("write", writerOf(scene, cause.path))];
    }
    case "no fall-back":
      return [
        failed,
        at("read", cause.how === "missing" ? firstReadIn(scene) : readerOf(scene, cause.path)),
        at("search", listerOf(scene)),
      ];
    case "a save without a rank":
      return [at("write", lastWriteAfter(scene, cause.missing ?? "")), failed, at("search", listerOf(scene))];
    case "overridden by the save":
      return [["load", loaderOf(cause.keys, scene)]];
    default:
      return [];
  }
}

/** What marks a save as finished: the last write of a rank that follows that of this file. */
function lastWriteAfter(scene: Scene, path: string): FileUse | undefined {
  const own = writerOf(scene, path);
  const writes = scene.savers.flatMap(({ files }) => files.filter(({ does }) => does === "write"));
  const isAnother = ({ path: other }: FileUse) => patternOf(other) !== patternOf(own?.path ?? "");
  const [next] = writes.filter((use) => isAnother(use) && use.site.frames.length > 0).sort((a, b) => b.at - a.at);
  return next ?? own;
}

/** The line that only a restart runs, and that loads one of these values or the object that has it. */
function loaderOf(keys: string[], { savers, restarts }: Scene): Site | undefined {
  const usual = new Set(savers.flatMap(({ statements }) => statements.map(({ file, line }) => `${file} ${line}`)));
  const own = restarts
    .flatMap(({ statements }) => statements)
    .filter(({ file, line }) => !usual.has(`${file} ${line}`));
  const names = keys.flatMap((key) => key.split(".").toReversed());
  const [loader] = names.flatMap((name) =>
    own.filter(({ reads }) => reads.some((read) => read.split(/[.:]/).at(-1) === name)),
  );
  return loader && siteOf(loader);
}
