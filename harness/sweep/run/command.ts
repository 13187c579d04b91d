import { basename, join } from "node:path";
import { isSecretName, secretsIn } from "../../base/secrets.ts";
import { FOLDER_PLACEHOLDER } from "../../model/placeholders.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import type { State } from "../media/state.ts";
import { latestCheckpoint } from "./latest.ts";

const LATEST = /\{latest(?:_checkpoint|:([^}]+))\}/g;

/** The command that starts the program on this state: the resume command if there is something for it to name. */
export function commandFor(
  { command, resume }: Pick<SweepOptions, "command" | "resume">,
  state: State,
  folder: string,
): string[] {
  const wanted = [...(resume?.join(" ").matchAll(LATEST) ?? [])].map(([, glob]) => glob);
  const canResume = (wanted.length > 0 ? wanted : [undefined]).every((glob) => latestCheckpoint(state, glob));
  return (resume && canResume ? resume : command).map((word) =>
    word
      .replace(LATEST, (_, glob) => join(folder, latestCheckpoint(state, glob) ?? ""))
      .replaceAll(FOLDER_PLACEHOLDER, () => folder),
  );
}

/** The script and its arguments, if the command is a plain `python script.py …` and so can be started warm. */
export function pythonArgv([program = "", ...rest]: string[]): string[] | undefined {
  const argv = rest[0] === "-u" ? rest.slice(1) : rest;
  return /^python[\d.]*$/.test(basename(program)) && argv[0]?.endsWith(".py") ? argv : undefined;
}

/** The values of secret-looking flags and variables. */
export function secretsOf({ command, resume = [], env }: Pick<SweepOptions, "command" | "resume" | "env">): string[] {
  const words = [...command, ...resume];
  const inFlags = words.flatMap((word, index) => {
    const [, name = "", value] = /^-*([\w.-]+)(?:=(.*))?$/s.exec(word) ?? [];
    return isSecretName(name) && (value !== undefined || word.startsWith("-")) ? [value ?? words[index + 1] ?? ""] : [];
  });
  return [...new Set([...inFlags, ...secretsIn([env, process.env])])].filter(
    (secret) => secret.length >= 6 && !secret.startsWith("-"),
  );
}
