// Lightning saves what its hooks add to the checkpoint, and no random state.
import { statementOf } from "../../../sweep/diagnose/notes.ts";
import { addBefore, indented, say } from "../edits.ts";
import { keyFor, spellingOf } from "../spelling.ts";
import type { Recipes } from "./recipes.ts";

export const lightning: Recipes = {
  saves: /^(pytorch_lightning|lightning\.pytorch)\./,

  forLoss(loss, { save, statement, scene }) {
    if (loss.why?.is !== "never saved" || loss.differences[0]?.place.kind === "unsaved buffer") return undefined;
    const [, name] =
      /^([\w.]+)\.fit$/.exec(statement.calls.find((call) => call.function.endsWith(".fit"))?.function ?? "") ?? [];
    const key = keyFor(loss, []);
    // The hooks are given the module, which the program may have no name for.
    const module = /^<\w+>/.exec(loss.name)?.[0];
    const aliases = new Map([
      [`${statement.file} ${statement.scope}`, module && loss.part !== "random" ? { [module]: "module" } : {}],
    ]);
    const within = {
      ...scene,
      savers: [...scene.savers, ...scene.savers.slice(0, 1).map((notes) => ({ ...notes, aliases }))],
    };
    const spelled = spellingOf(loss, statementOf(save.site) ?? statement, "objects", within);
    // Lightning may load with weights_only, which takes bytes and no NumPy array.
    const [value, saved] = spelled?.isAnObject
      ? [`pickle.dumps(${spelled.value})`, `pickle.loads(checkpoint["${key}"])`]
      : [spelled?.value, `checkpoint["${key}"]`];
    const restore = spelled?.restore(saved);
    if (!name || !spelled || !restore)
      return say(`Add ${key} to the checkpoint in on_save_checkpoint, and restore it in on_load_checkpoint.`);
    const home = save.site.library.some(({ module }) => module.startsWith("pytorch_lightning"))
      ? "pytorch_lightning"
      : "lightning.pytorch";
    const callback = `from ${home} import Callback${spelled.isAnObject ? "\nimport pickle" : ""}

class Keep(Callback):
    state_key = "${key}"

    def on_save_checkpoint(self, trainer, module, checkpoint):
        checkpoint["${key}"] = ${value}

    def on_load_checkpoint(self, trainer, module, checkpoint):
${indented(indented(restore))}

${name}.callbacks.append(Keep())`;
    return [...spelled.imports, addBefore(statement, callback)];
  },

  forCause(cause) {
    if (cause.is !== "unfinished file" && cause.is !== "old save gone") return undefined;
    return say(
      "Lightning writes to the temporary folder and then moves the file. Set TMPDIR to a folder on the checkpoints' own file system, so that the move is a rename.",
    );
  },
};
