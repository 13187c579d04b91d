// PyTorch's distributed checkpoints load in place, into a dict that says what is wanted.
import { payloadOf, templateOf } from "../../../sweep/diagnose/payload.ts";
import { mainFileOf } from "../../../sweep/diagnose/scene.ts";
import { addAfter, addBefore, moduleIn, say } from "../edits.ts";
import { renameIntoPlace } from "../publish.ts";
import { entriesInOtherSaves, entryIn } from "../save-and-load.ts";
import { keyFor, nameAt } from "../spelling.ts";
import { callOf, isUnfinished, type Recipes } from "./recipes.ts";

const FINISHED =
  "Resume from the newest folder that has a .metadata file: that is renamed into place once every rank's shard is whole.";

export const distributedCheckpoints: Recipes = {
  saves: /^torch\.distributed\.checkpoint\./,

  forCause(cause, { save, statement, scene }) {
    if (!isUnfinished(cause)) return undefined;
    const { name: torch } = moduleIn(scene, statement.file, "torch");
    const ranks = { barrier: `${torch}.distributed.barrier()`, isFirst: `${torch}.distributed.get_rank() == 0` };
    const hasRanks = new Set(scene.savers.map(({ rank }) => rank)).size > 1;
    const isDoneAtReturn = !statement.text.includes("async_save") && statement.text.includes("checkpoint_id");
    return (isDoneAtReturn && renameIntoPlace(save, scene, hasRanks ? ranks : undefined)) || say(FINISHED);
  },

  /** A fresh optimizer has no state, so its own `state_dict` would ask for none. */
  forLoss(loss, { scene }) {
    const { why, part, joined } = loss;
    if (part !== "optimizer" || (why?.is !== "never saved" && why?.is !== "not loaded")) return undefined;
    const path = mainFileOf(scene) ?? "";
    const [payload, template] = [payloadOf(scene, path), templateOf(scene, joined, path)];
    const load = callOf(scene, /(^|\.)load$/);
    const notes = [...scene.savers, ...scene.restarts];
    const { owner } = [...joined.saver.timeline.notes.places.values()].find(({ kind }) => kind === "parameter") ?? {};
    const [model, optimizer] = [owner ?? "", loss.name].map((name) => load && nameAt(name, load.statement, notes));
    const holder = load?.call.arguments[0]?.text;
    if (!payload || !template || !load || !model || !optimizer || !holder || !/^\w+$/.test(holder))
      return say(
        "Save the optimizer as get_optimizer_state_dict(model, optimizer). Load into the same, and give that to set_optimizer_state_dict.",
      );
    const key =
      why.is === "not loaded"
        ? (why.held.key.split(".")[0] as string)
        : keyFor(loss, scene.saved?.topKeysOf(path) ?? []);
    const asked = `get_optimizer_state_dict(${model}, ${optimizer})`;
    const imports =
      "from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict, set_optimizer_state_dict";
    const saving = [
      addBefore(payload.statement, imports),
      ...(entryIn(payload, key, asked) ?? []),
      ...entriesInOtherSaves(payload, scene, key),
    ];
    return [
      ...(why.is === "never saved" ? saving : []),
      addBefore(load.statement, `${imports}\n${holder}["${key}"] = ${asked}`),
      addAfter(load.statement, `set_optimizer_state_dict(${model}, ${optimizer}, ${holder}["${key}"])`),
    ];
  },
};
