import { readFileSync } from "node:fs";
import { basename, dirname, relative } from "node:path";
import { globSync } from "tinyglobby";
import { isInside } from "../../report/paths.ts";
import type { Source } from "./programs.ts";

export interface TestFile {
  file: string;
  sources: Source[];
}

/** What a program may import or read from beside its script. Data and results are left out, since a job writes those. */
const CODE = /\.(py|sh|ya?ml|toml)$/;
/** No job depends on these. vitest follows TypeScript itself. */
const NO_INPUT =
  /\.(md|mdx|rst|adoc|[cm]?tsx?|snap)$|\.(test|spec)\.[cm]?js$|^docs?\/.*\.(png|jpe?g|gif|svg|pdf|html|txt)$|(^|\/)(README|LICEN[CS]E|NOTICE|CHANGELOG|CODEOWNERS|\.git\w+)(\.txt)?$|(^|\/)(\.github|__pycache__|node_modules)\//;

/** A running job writes files too, and watch mode must not start its test again for those. */
export function isProgramText(path: string, tests: TestFile[]): boolean {
  const isNamed = (source: Source) => (source.is === "own" || source.is === "script") && source.path === path;
  const isHidden = /(^|\/)\.[^./]/.test(relative(".", path));
  return (CODE.test(path) && !isHidden) || tests.some(({ sources }) => sources.some(isNamed));
}

/** The test files whose jobs may behave differently now that this file has changed. */
export function testsAffectedBy(changed: string, tests: TestFile[]): string[] {
  const isInput = !NO_INPUT.test(relative(".", changed));
  const owners = tests.flatMap(({ sources }) => sources.flatMap(placesOf)).filter((place) => isInside(place, changed));
  const depends = (source: Source): boolean => {
    if ("path" in source && source.path === changed) return true;
    if (!isInput) return false;
    switch (source.is) {
      case "own":
      case "input":
        return isInside(source.path, changed);
      case "script":
        return dirname(source.path) === dirname(changed) && CODE.test(changed);
      case "command": {
        // It could import any file, so only one that plainly belongs to another job is ruled out.
        const others = owners.filter((place) => !source.folders.some((own) => isInside(place, own)));
        return others.length === 0 || others.some((place) => mentions(source, place, others));
      }
      case "unknown":
        return true;
    }
  };
  return tests.filter(({ sources }) => sources.some(depends)).map(({ file }) => file);
}

function placesOf(source: Source): string[] {
  if (source.is === "command") return source.folders;
  if (source.is === "script") return [dirname(source.path)];
  return source.is === "own" ? [source.path] : [];
}

const IMPORT = /^\s*(?:from|import)\s.*|_target_.*/gm;
const PATH = /[\w.-]*\/[\w./-]*|(?:path|Path|__file__).*/g;

/** Whether a program's command or code names another job's folder in an import or a path. */
function mentions({ folders, words }: Source & { is: "command" }, place: string, others: string[]): boolean {
  const options = { absolute: true, ignore: ["**/node_modules/**", "**/site-packages/**"] };
  const files = folders
    .flatMap((cwd) => globSync("**/*.{py,sh,yml,yaml,toml}", { ...options, cwd }))
    .filter((file) => !others.some((other) => isInside(other, file)));
  const name = basename(place);
  const hasName = (text: string) => text.split(/[^\w-]+/).includes(name);
  const namesIt = (code: string) => [IMPORT, PATH].some((form) => code.match(form)?.some(hasName));
  return words.some(hasName) || files.some((file) => namesIt(readFileSync(file, "utf8")));
}
