import picomatch from "picomatch";

/** What the globs of `packAlso` ask for. Paths are relative to the code's folder. */
export interface PackAlso {
  /** Enough for a git-ignored path. */
  matches(path: string): boolean;
  /** Needed for credentials and the like, which `data/**` must not take along unnoticed. */
  names(path: string): boolean;
  mayMatchInside(folder: string): boolean;
  namesInside(folder: string): boolean;
}

export function packAlso(given: readonly string[]): PackAlso {
  const globs = given.map((glob) => glob.replace(/^\.\/|\/+$/g, "")).filter(Boolean);
  const named = globs.map((glob) => glob.replace(/(^|\/)\*+(\/\*+)*$/, "")).filter(Boolean);
  const scans = globs.map((glob) => picomatch.scan(glob, { unescape: true }));
  const isWithin = (path: string, folder: string) => `${path}/`.startsWith(`${folder}/`);
  const namesInside = (folder: string) => scans.some(({ base }) => isWithin(base, folder));
  return {
    matches: matcherOf(globs),
    names: matcherOf(named),
    namesInside,
    mayMatchInside: (folder) =>
      namesInside(folder) || scans.some(({ base, isGlob }) => isGlob && (!base || isWithin(folder, base))),
  };
}

/** A glob for this path that survives the variable's splitting at commas and spaces. */
export const globFor = (path: string): string => path.replace(/[\s,'"\\*[\]{}()!|]/g, "?");

function matcherOf(globs: string[]): (path: string) => boolean {
  const matches = picomatch(globs, { dot: true });
  return (path) => matches(path);
}
