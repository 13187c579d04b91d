import type { Cause } from "../../../sweep/diagnose/cause.ts";
import type { Loss } from "../../../sweep/diagnose/losses.ts";
import type { FileUse, Statement } from "../../../sweep/diagnose/notes.ts";
import type { Scene } from "../../../sweep/diagnose/scene.ts";
import type { FoundFault } from "../../../sweep/outcome.ts";
import type { Edit } from "../edits.ts";

/** A write of the library's, and the user's statement that it was made under. */
export interface Saving {
  save: FileUse;
  statement: Statement;
  scene: Scene;
}

/** The advice for a program whose saves one library makes. Where it has none, the general advice holds. */
export interface Recipes {
  /** Matches a module on the stack of a write. */
  saves: RegExp;
  forLoss?(loss: Loss, at: Saving): Edit[] | undefined;
  forCause?(cause: Cause, at: Saving): Edit[] | undefined;
  /** For a finding with neither. */
  otherwise?(fault: FoundFault, at: Saving): Edit[] | undefined;
}

export const isUnfinished = ({ is }: Cause): boolean =>
  ["unfinished file", "unfinished save", "two saves"].includes(is);

/** The first call that the program made of a function whose name ends so, with its statement. */
export function callOf({ savers, restarts }: Scene, name: RegExp) {
  const statements = [...restarts, ...savers].flatMap((notes) => notes.statements);
  return statements.flatMap((statement) =>
    statement.calls.flatMap((call) => (name.test(call.function) ? { statement, call } : [])),
  )[0];
}
