// A path that is put into a shell's script must stay one word of it, whatever its characters.
import { basename } from "node:path";
import { quote } from "shlex";

const SHELL = /^(ba|da|z|k|a)?sh$/;

/** Whether the word at this index is what follows `sh -c`. */
export function isShellScript(words: readonly string[], index: number): boolean {
  const followsShell = words.slice(0, index).some((word) => SHELL.test(basename(word)));
  return followsShell && /^-[a-z]*c[a-z]*$/.test(words[index - 1] ?? "");
}

/** The path as it must be spelled after this beginning of a script, which may leave a quote open. */
export function quotedAfter(beginning: string, path: string): string {
  const open = /['"]/.exec(beginning.replace(/\\.|'[^']*'|"(\\.|[^"\\])*"/gs, ""))?.[0];
  if (open === "'") return path.replaceAll("'", `'\\''`);
  return open ? path.replace(/["$`\\]/g, "\\$&") : quote(path);
}
