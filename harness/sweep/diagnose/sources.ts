// The lines that a finding points at: the user's own first, and then the library's.
import { readFileSync } from "node:fs";
import type { SourceLine } from "../../model/findings.ts";
import type { Cause } from "./cause.ts";
import { loopsAtJoin } from "./loops.ts";
import type { Loss } from "./losses.ts";
import { type FileUse, type Frame, type Site, siteOf, statementOf } from "./notes.ts";
import { payloadOf } from "./payload.ts";
import { deleterOf, firstReadIn, firstWriteIn, listerOf, mainFileOf, readerOf, type Scene, writerOf } from "./scene.ts";

type Role = SourceLine["role"];
type Pointer = [role: Role, site: Site | undefined];

const LINES_AROUND = 3;
const LONGEST_LINE = 300;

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
  const all = [...users, ...libraries];
  return all.filter((each) => all.find(({ file, line }) => file === each.file && line === each.line) === each);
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

function excerptOf(file: string, line: number): SourceLine["excerpt"] {
  try {
    const first = Math.max(1, line - LINES_AROUND);
    const lines = readFileSync(file, "utf8")
      .split(/\r\n|\r|\n/)
      .slice(first - 1, line + LINES_AROUND);
    // A line that is cut could keep the first half of a secret, which would then not be known for one.
    return { first, lines: lines.map((each) => (each.length > LONGEST_LINE ? "…" : each.replace(/^\uFEFF/, ""))) };
  } catch {
    return undefined;
  }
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
    default:
      return [];
  }
}
