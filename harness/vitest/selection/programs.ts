// What a test file runs is read from its code, since a fresh clone has no record of an earlier run.
import { existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { Constants, UNKNOWN } from "./constants.ts";
import { type Module, nameOf, type Syntax, type TestCode } from "./test-code.ts";

export type Source =
  /** A spec file, or the folder that a job is packed from. */
  | { is: "own"; path: string }
  /** Another file or folder that a job is given, which other jobs may well read too. */
  | { is: "input"; path: string }
  /** The file that a job starts. */
  | { is: "script"; path: string }
  /** A program that runs in place, and so can also use what lies outside its own folders. */
  | { is: "command"; folders: string[]; words: string[] }
  | { is: "unknown" };

const unknown: Source[] = [{ is: "unknown" }];

const SCRIPT = /\.(py|sh|sbatch|slurm|[cm]?js)$/;
/** What takes a job or a sweep, and the field of its options that names the program. */
const RUNNERS = new Map<string | undefined, string>([
  ["estimator", "entryPoint"],
  ["launch", "entryPoint"],
  ["dataParallelTrainer", "loop"],
  ["verify", "command"],
]);
/** Packages that bring no job of their own. Any other may start a launcher, or define a job. */
const PLAIN_PACKAGES = new Set([
  "spotcheck",
  "vitest",
  "path",
  "url",
  "os",
  "assert",
  "util",
  "crypto",
  "timers",
  "fs",
]);
/** A team's own package may wrap spotcheck, and these still give it away. */
const TELLTALES = new Set(["entryPoint", "specTests", "toResumeLike", "toSurviveEveryCrash"]);

/** Empty for a test that has nothing to do with spotcheck. */
export async function sourcesOf({ modules, packages }: TestCode): Promise<Source[]> {
  const isTelltale = ({ name = "" }: Syntax) => TELLTALES.has(name);
  if (!packages.has("spotcheck") && !modules.some(({ nodes }) => nodes.some(isTelltale))) return [];

  const nodes = modules.flatMap((module) => module.nodes.map((node) => ({ node, module })));
  const constants = new Constants(modules);
  const objects = nodes.filter(({ node }) => node.type === "ObjectExpression");
  const field = ({ node, module }: { node: Syntax; module: Module }, name: string) =>
    (node.properties ?? []).flatMap((each) =>
      nameOf(each) === name ? constants.read(each.value as Syntax, module) : [],
    );
  const argumentsOf = (name: string) =>
    nodes.flatMap(({ node, module }) =>
      nameOf(node.callee) === name ? [(node.arguments ?? []).flatMap((each) => constants.read(each, module))] : [],
    );
  // Options are often spread from several objects, so the folder may be given in any other.
  const foldersFor = (object: (typeof objects)[number], name: string) => {
    const beside = field(object, name);
    return beside.length > 0 ? beside : [".", ...objects.flatMap((other) => field(other, name))];
  };

  const programs = objects.flatMap((object) => {
    const scripts = [...field(object, "entryPoint"), ...field(object, "loop")];
    const words = ["command", "resume", "resumeAs"].flatMap((name) => field(object, name));
    return [
      ...field(object, "sourceDir").flatMap(packedFolder),
      ...scripts.flatMap((script) => packedScript(script, foldersFor(object, "sourceDir"))),
      ...(words.length > 0 ? foldersFor(object, "cwd").flatMap((cwd) => command(words, cwd)) : []),
      ...field(object, "baseline").flatMap((file) => foldersFor(object, "cwd").flatMap((cwd) => input(cwd, file))),
    ];
  });
  const specs = (await Promise.all(argumentsOf("specTests").flat().map(specFile))).flat();
  const data = argumentsOf("upload").flatMap(([path = UNKNOWN]) => input(path));

  const isIndirect = ({ callee, arguments: [options] = [] }: Syntax) =>
    RUNNERS.has(nameOf(callee)) && !options?.properties?.some((each) => nameOf(each) === RUNNERS.get(nameOf(callee)));
  const readsData = packages.has("fs") || nodes.some(({ node }) => node.name === "JSON");
  const mayRunMore =
    [...packages].some((name) => !PLAIN_PACKAGES.has(name)) ||
    (readsData && nodes.some(({ node }) => isIndirect(node))) ||
    nodes.some(({ node }) => node.type === "AssignmentExpression" && isProgramField(nameOf(node.left)));
  const found = [...programs, ...specs];
  return [...found, ...data, ...(mayRunMore || found.length === 0 ? unknown : [])];
}

const isProgramField = (name = "") => [...RUNNERS.values(), "sourceDir", "cwd"].includes(name);

const isKnown = (...texts: string[]) => !texts.some((text) => text.includes(UNKNOWN));

const input = (...parts: string[]): Source[] => (isKnown(...parts) ? [{ is: "input", path: resolve(...parts) }] : []);

/** git and the watcher name a file by its real path. */
const withTarget = (path: string) => [...new Set([path, realpathSync(path)])];

const own = (path: string): Source[] => withTarget(resolve(path)).map((path) => ({ is: "own", path }));

function packedFolder(folder: string): Source[] {
  if (!isKnown(folder) || !existsSync(`${folder}/.`)) return unknown;
  // The packer follows links, which is how jobs usually share code.
  const links = readdirSync(folder, { withFileTypes: true }).filter((entry) => entry.isSymbolicLink());
  const linked = links.map(({ name }) => resolve(folder, name)).filter(existsSync);
  return [...own(folder), ...linked.flatMap((link) => input(realpathSync(link)))];
}

function packedScript(script: string, folders: string[]): Source[] {
  const paths = folders
    .flatMap((folder) => (isKnown(folder, script) ? resolve(folder, script) : []))
    .filter(existsSync);
  // Where all of a known folder is packed, it does not matter which of its files is started.
  if (!isKnown(script) && !folders.includes(".")) return [];
  // One that is not there may have been renamed.
  return paths.length > 0 ? paths.flatMap(withTarget).map((path) => ({ is: "script", path })) : unknown;
}

function command(line: string[], cwd: string): Source[] {
  const words = line.flatMap((word) => word.split(/[\s=;&|"']+/)).filter(Boolean);
  // The interpreter and a flag's value may be computed. Any other word could be the script.
  const isHidden = (word: string, index: number) => !isKnown(word) && index > 0 && !words[index - 1]?.startsWith("--");
  if (!isKnown(cwd) || words.some(isHidden) || !existsSync(cwd)) return unknown;
  const named = words.flatMap((word, index) => {
    if (!isKnown(word)) return [];
    const module = words[index - 1] === "-m" ? word.replaceAll(".", "/") : undefined;
    return (module ? [`${module}.py`, join(module, "__main__.py")] : [word]).map((path) => resolve(cwd, path));
  });
  const paths = named.filter(existsSync).flatMap(withTarget);
  const scripts = paths.filter((path) => SCRIPT.test(path) && statSync(path).isFile());
  if (scripts.length === 0 && resolve(cwd) === process.cwd()) return unknown;
  // A working folder of its own is the program's, but the project's root is everyone's.
  const folders = [...scripts.map(dirname), ...(resolve(cwd) === process.cwd() ? [] : withTarget(resolve(cwd)))];
  const given = paths.map((path): Source => ({ is: scripts.includes(path) ? "script" : "input", path }));
  return [{ is: "command", folders, words }, ...given];
}

async function specFile(file: string): Promise<Source[]> {
  if (!isKnown(file)) return unknown;
  const [{ loadJobs }, { argvOf }] = await Promise.all([
    import("../../spec/load.ts"),
    import("../../spec/command-line.ts"),
  ]);
  // The test says what is wrong with a file that cannot be loaded.
  const jobs = await loadJobs([file]).catch(() => undefined);
  const ofJobs = jobs?.flatMap(({ line, env, folder, verify }) => {
    const values = { ...process.env, ...env };
    const script = line.script.replace(/"?\$\{(\w+)\}"?/g, (whole, name) => values[name] ?? whole);
    const { resume = "", resumeAs = "", baseline = "" } = verify ?? {};
    const words = [...(line.words ? argvOf(line, values) : [script]), resume, resumeAs, baseline];
    return command(words, folder);
  });
  return ofJobs ? [...own(file), ...ofJobs] : unknown;
}
