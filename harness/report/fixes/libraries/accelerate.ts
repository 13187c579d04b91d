// Accelerate's `save_state` fills its folder in place, with what was prepared or registered.
import { isInStateDict } from "../../../sweep/diagnose/differences.ts";
import { nameOf } from "../../words/losses.ts";
import { addBefore, outermost, say } from "../edits.ts";
import { ranksOfAccelerate, renameIntoPlace } from "../publish.ts";
import { nameAt } from "../spelling.ts";
import { callOf, isUnfinished, type Recipes, type Saving } from "./recipes.ts";

const acceleratorOf = ({ statement }: Saving) =>
  statement.calls.find((call) => call.function.endsWith(".save_state"))?.function.replace(/\.save_state$/, "");

export const accelerate: Recipes = {
  saves: /^accelerate\.checkpointing$/,

  forCause(cause, at) {
    const accelerator = acceleratorOf(at);
    if (!isUnfinished(cause) || !accelerator) return undefined;
    return (
      renameIntoPlace({ ...at.save, parameter: 0 }, at.scene, ranksOfAccelerate(accelerator)) ??
      say("Give save_state a temporary folder, and have the main process rename it once every rank is done.")
    );
  },

  forLoss(loss, { scene }) {
    const found = callOf(scene, /\.load_state$/);
    if (loss.why?.is !== "never saved" || !found || loss.differences[0]?.place.kind === "unsaved buffer")
      return undefined;
    const accelerator = found.call.function.replace(/\.load_state$/, "");
    const it = nameAt(loss.name, found.statement, scene.restarts);
    return it && loss.differences.every(({ place }) => isInStateDict(place))
      ? [addBefore(outermost(found.statement), `${accelerator}.register_for_checkpointing(${it})`)]
      : say(
          `Keep ${nameOf(loss.name)} in an object with state_dict and load_state_dict, and give that to ${accelerator}.register_for_checkpointing.`,
        );
  },
};
