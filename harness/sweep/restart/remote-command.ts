// A restart's command reaches its job in variables, because all the jobs of a sweep share one archive of code.
import { join as joinWords } from "shlex";
import { InputError } from "../../base/errors.ts";

const LONGEST_VALUE = 512;
/** A job has 100 variables, and the user's own need some. */
const MOST_PIECES = 64;
const pieceName = (index: number) => `SPOTCHECK_COMMAND_${index}`;

/** Where the job's disk is relocated, as on a plain-process host, a variable that begins with its path follows it. */
export const FOLDER_VARIABLE = "SPOTCHECK_CHECKPOINTS";

const ALL_PIECES = Array.from({ length: MOST_PIECES }, (_, index) => `\${${pieceName(index)}}`).join("");

/** The line of an entry point that starts the command. */
export const RUN_COMMAND = `eval "exec ${ALL_PIECES}"\n`;

/** The command, quoted for that one reading by a shell, and cut into pieces that a variable can hold. */
export function commandVariables(command: string[], folder: string): Record<string, string> {
  const quoted = command.map((word) =>
    word
      .split(folder)
      .map((part) => joinWords([part]))
      .join(`"$${FOLDER_VARIABLE}"`),
  );
  // Characters beyond the basic plane count as two.
  const pieces = quoted.join(" ").match(new RegExp(`.{1,${LONGEST_VALUE / 2}}`, "gsu")) ?? [];
  if (pieces.length > MOST_PIECES)
    throw new InputError(
      `The command is longer than the ${(MOST_PIECES * LONGEST_VALUE) / 2} characters that --on sagemaker can pass to a job. Put its arguments in a script.`,
    );
  return Object.fromEntries(pieces.map((piece, index) => [pieceName(index), piece]));
}
