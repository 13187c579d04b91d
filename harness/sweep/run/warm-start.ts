import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { findProgram } from "../../hosts/find-program.ts";

/** A command as one that an interpreter which is running already can carry out. */
interface WarmStart {
  python: string;
  /** Python's own arguments: a script or `-m` and a module, and what follows. */
  argv: string[];
  /** The first one or two of those for the training program itself, which a launcher has further on. */
  program: string[];
  /** Set for torchrun: how many processes it starts. */
  ranks?: number;
}

const TORCHRUN = ["-m", "torch.distributed.run"];
const isPython = (program: string) => /^python[\d.]*$/.test(basename(program));

export function warmStartOf([first = "", ...rest]: string[], path?: string): WarmStart | undefined {
  if (basename(first) === "torchrun") {
    const python = interpreterOf(findProgram(first, path));
    return python ? torchrunStart(python, rest) : undefined;
  }
  if (!isPython(first)) return undefined;
  const argv = rest[0] === "-u" ? rest.slice(1) : rest;
  if (argv[0] === "-m" && argv[1] === TORCHRUN[1]) return torchrunStart(first, argv.slice(2));
  if (argv[0] === "-m" && argv[1]) return { python: first, argv, program: argv.slice(0, 2) };
  return argv[0]?.endsWith(".py") ? { python: first, argv, program: argv.slice(0, 1) } : undefined;
}

/** What the server imports the libraries of. */
export const toWarm = ({ program, ranks }: WarmStart): string[] => [...(ranks ? TORCHRUN : []), ...program];

function torchrunStart(python: string, words: string[]): WarmStart | undefined {
  const index = words.findIndex((word) => word.endsWith(".py") || word === "-m" || word === "--module");
  const options = words.slice(0, index).join(" ");
  const program = words[index]?.endsWith(".py") ? [words[index]] : ["-m", words[index + 1] ?? "-"];
  if (index < 0 || program.at(-1)?.startsWith("-") || /--no.python|--run.path/.test(options)) return undefined;
  const ranks = Number(/--nproc(?:.per.node)?[= ](\d+)/.exec(options)?.[1] ?? 1);
  return { python, argv: [...TORCHRUN, ...words], program, ranks };
}

/** The Python that an installed script names: after `#!`, or where its path is too long for that, after `exec`. */
function interpreterOf(script: string | undefined): string | undefined {
  const head = script ? readFileSync(script, "utf8") : "";
  const named = /^#!(?:\/bin\/sh\n'{3}exec' ["']?)?([^\s"']+)/.exec(head)?.[1];
  return named && isPython(named) ? named : undefined;
}
