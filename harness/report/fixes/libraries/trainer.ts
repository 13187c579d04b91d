// Transformers' Trainer writes each checkpoint in place, so a program can only choose which one it resumes from.
import { addBefore, change, indented, moduleIn, say } from "../edits.ts";
import { keyFor, spellingOf } from "../spelling.ts";
import { callOf, isUnfinished, type Recipes } from "./recipes.ts";

const NEWEST_WHOLE =
  "Resume from the newest checkpoint-N whose trainer_state.json parses: Trainer writes that file last.";

export const trainer: Recipes = {
  saves: /^transformers\.trainer$/,

  forCause(cause, { statement, scene }) {
    if (!isUnfinished(cause) && cause.is !== "half deleted") return undefined;
    const found = callOf(scene, /get_last_checkpoint$/);
    const { function: train = "", arguments: given = [] } =
      statement.calls.find((call) => call.function.endsWith(".train")) ?? {};
    const isByFlag = given[0] && /^[\w.]+$/.test(train);
    const at = found?.statement ?? statement;
    const changed = found
      ? change(at, `${found.call.function}(`, "last_whole_checkpoint(")
      : isByFlag &&
        change(
          at,
          `${given[0]?.text})`,
          `${given[0]?.text} and last_whole_checkpoint(${train.replace(/train$/, "args.output_dir")}))`,
        );
    if (!changed) return say(NEWEST_WHOLE);
    const [json, pathlib] = [moduleIn(scene, at.file, "json"), moduleIn(scene, at.file, "pathlib")];
    const helper = `def last_whole_checkpoint(folder):  # Trainer writes trainer_state.json last
    saves = ${pathlib.name}.Path(folder).glob("checkpoint-*")
    for save in sorted(saves, key=lambda path: -int(path.name.split("-")[1])):
        try:
            ${json.name}.loads((save / "trainer_state.json").read_text())
            return str(save)
        except (OSError, ValueError):
            continue`;
    return [...json.edits, ...pathlib.edits, addBefore(at, helper), ...changed];
  },

  forLoss(loss, { statement, scene }) {
    if (loss.why?.is !== "never saved" || loss.differences[0]?.place.kind === "unsaved buffer") return undefined;
    const [, name] =
      /^([\w.]+)\.train$/.exec(statement.calls.find((call) => call.function.endsWith(".train"))?.function ?? "") ?? [];
    const spelled = spellingOf(loss, { ...statement }, "objects", scene);
    const key = keyFor(loss, []);
    const restore = spelled?.restore(`torch.load(self.path(args, state), weights_only=False)`);
    if (!name || !spelled || !restore)
      return say(`Save ${key} from a TrainerCallback when control.should_save is set, and load it in on_train_begin.`);
    const imports = ["torch", "transformers"].flatMap((module) => moduleIn(scene, statement.file, module).edits);
    const declared = /^\w+ = /.test(restore)
      ? `${statement.scope ? "nonlocal" : "global"} ${restore.split(" ")[0]}\n`
      : "";
    const callback = `class Keep(transformers.TrainerCallback):
    def path(self, args, state):
        return f"{args.output_dir}/${key}-{state.global_step}.pt"

    def on_step_end(self, args, state, control, **_):
        if control.should_save:  # before Trainer's own save, so that a whole checkpoint has it
            torch.save(${spelled.value}, self.path(args, state))

    on_epoch_end = on_step_end

    def on_train_begin(self, args, state, control, **_):
${indented(indented(`${declared}if state.global_step:\n${indented(restore)}`))}

${name}.add_callback(Keep())`;
    return [...imports, ...spelled.imports, addBefore(statement, callback)];
  },
};
