// Keras's BackupAndRestore overwrites its two files in place, and so does its double_checkpoint.
import { addBefore, change, moduleIn, say } from "../edits.ts";
import { callOf, isUnfinished, type Recipes } from "./recipes.ts";

export const keras: Recipes = {
  saves: /^keras\.src\.callbacks\.backup_and_restore$/,

  forCause(cause, { scene }) {
    if (!isUnfinished(cause) && cause.is !== "old save gone") return undefined;
    const { statement, call } = callOf(scene, /BackupAndRestore$/) ?? {};
    const changed = statement && call && change(statement, `${call.function}(`, "Backup(");
    if (!changed)
      return say("Save each epoch's weights under a temporary name and rename them, from a callback of your own.");
    const [os, pathlib, own] = ["os", "pathlib", "keras"].map((module) => moduleIn(scene, statement.file, module));
    const callback = `class Backup(${own?.name}.callbacks.Callback):  # one file for each epoch, renamed into place
    def __init__(self, backup_dir, **_):
        self.folder = ${pathlib?.name}.Path(backup_dir)
        self.folder.mkdir(parents=True, exist_ok=True)

    def on_train_begin(self, logs=None):
        for path in sorted(self.folder.glob("epoch-*"))[-1:]:
            if not self.model.optimizer.built:
                self.model.optimizer.build(self.model.trainable_variables)
            self.model.load_weights(path)
            self.model._initial_epoch = int(path.name[6:12])

    def on_epoch_end(self, epoch, logs=None):
        self.model.save_weights(self.folder / ".partial.weights.h5")
        ${os?.name}.replace(self.folder / ".partial.weights.h5", self.folder / f"epoch-{epoch + 1:06}.weights.h5")`;
    return [...[os, pathlib, own].flatMap((each) => each?.edits ?? []), addBefore(statement, callback), ...changed];
  },
};
