import { FOLDER_PLACEHOLDER } from "../model/placeholders.ts";
import { joinContinuedLines } from "./continued-lines.ts";

/** Holds the checkpoint folder for a command that runs in a shell. */
export const FOLDER_VARIABLE = "SPOTCHECK_CHECKPOINT_DIR";

type Piece = string | { variable: string };

export interface CommandLine {
  /** The variables that must be set. */
  variables: string[];
  /** For `sh -e`, with every expansion in quotes, so that no value is split, globbed or run. */
  script: string;
  /** Set unless it uses pipes, several lines or other things that only a shell has. */
  words?: Piece[][];
}

const TOKEN = /\0\w+\0|\\[\s\S]|\$\{\w+\}|\$[A-Za-z_]\w*|\$\{[^}]{0,1000}\}|\{checkpoint_dir\}|[\s\S]/g;
const ASSIGNMENT = /(?<=^|[\s;])(?:(\w+)=|for (\w+) in|read (?:-r )?(\w+))/g;

/** Spells a variable that even single quotes do not keep from expanding. No user's command can hold a NUL. */
export const variableInAnyQuotes = (name: string): string => `\0${name}\0`;

/** Throws a `SyntaxError` for a quote that is never closed. */
export function parseCommand(source: string): CommandLine {
  const text = joinContinuedLines(source.replace(/\\\n/g, "")).trim();
  const words: Piece[][] = [];
  const variables: string[] = [];
  let script = "";
  let quote = "";
  let needsShell = /^\w+=/.test(text);
  let isInWord = false;
  let isComment = false;
  const add = (piece: Piece) => {
    if (!isInWord) words.push([]);
    isInWord = true;
    words.at(-1)?.push(piece);
  };

  for (const [token] of text.matchAll(TOKEN)) {
    isComment = token !== "\n" && (isComment || (token === "#" && !quote && !isInWord));
    if (isComment) continue;
    const spelling = quote === "'" || token.startsWith("\0") ? /^\0(\w+)\0$/ : /^\$\{?([A-Za-z_]\w*)\}?$/;
    const variable = token === FOLDER_PLACEHOLDER ? FOLDER_VARIABLE : spelling.exec(token)?.[1];
    if (variable) {
      variables.push(variable);
      add({ variable });
      script += quote === '"' ? `\${${variable}}` : `${quote}"\${${variable}}"${quote}`;
      continue;
    }
    script += token.startsWith("${") && !quote ? `"${token}"` : token;
    if (quote === "'" && token === "\\'") {
      add("\\");
      quote = "";
    } else if (token === quote || (!quote && /^["']$/.test(token))) {
      quote = quote ? "" : token;
      add("");
    } else if (!quote && /^[ \t]$/.test(token)) {
      isInWord = false;
    } else {
      needsShell ||= quote ? quote === '"' && /^[$`]/.test(token) : /^[$`|&;<>()*?~\n]/.test(token);
      add(token.startsWith("\\") && (!quote || (quote === '"' && /^\\["$`\\]/.test(token))) ? token.slice(1) : token);
      isInWord &&= Boolean(quote) || token !== "\n";
    }
  }
  if (quote) throw new SyntaxError(`a ${quote} is never closed`);
  const setByItself = new Set(
    needsShell ? Array.from(text.matchAll(ASSIGNMENT), (match) => match[1] ?? match[2] ?? match[3]) : [],
  );
  return {
    variables: [...new Set(variables)].filter((name) => name !== FOLDER_VARIABLE && !setByItself.has(name)),
    script,
    words: needsShell ? undefined : words,
  };
}

/** What to start. A variable that is not set stays as it was written. */
export function argvOf({ words, script }: CommandLine, env: NodeJS.ProcessEnv): string[] {
  const expand = (piece: Piece) => (typeof piece === "string" ? piece : (env[piece.variable] ?? `$${piece.variable}`));
  return words ? words.map((pieces) => pieces.map(expand).join("")) : ["/bin/sh", "-ec", script];
}

/** How many processes `mpirun` or `torchrun` starts, or else 1. */
export function processCount(argv: string[]): number {
  const words = argv.flatMap((word) => (word.startsWith("-") ? word.split("=") : [word]));
  const start = words.findIndex((word) =>
    /(^|\/)(mpirun|mpiexec|torchrun|torch\.distributed\.(run|launch))$/.test(word),
  );
  // The launcher's own flags end where the program begins.
  const end = words.findIndex((word, index) => index > start && /(^|\/)python[\d.]*$|\.(py|sh)$|^\.\//.test(word));
  const flags = start < 0 ? [] : words.slice(start, end < 0 ? undefined : end);
  const numberAfter = (name: RegExp) =>
    Number.parseInt(flags[flags.findIndex((word) => name.test(word)) + 1] ?? "", 10) || 1;
  return flags[0]?.includes("mpi") && !flags[0].includes("torch")
    ? numberAfter(/^(--?np|-n)$/)
    : numberAfter(/^--nproc[-_]per[-_]node$/) * numberAfter(/^--nnodes$/);
}
