// Puts a finding's fix together. A library that does the saving has its own recipes, which come before the general ones.
import { asText } from "../../base/wording.ts";
import { statementOf } from "../../sweep/diagnose/notes.ts";
import { librariesOf, savesInBackground } from "../../sweep/diagnose/scene.ts";
import type { FoundFault } from "../../sweep/outcome.ts";
import { describeEdits, type Edit, say } from "./edits.ts";
import { fixOfCause } from "./files.ts";
import { accelerate } from "./libraries/accelerate.ts";
import { lightgbm, xgboost } from "./libraries/boosting.ts";
import { distributedCheckpoints } from "./libraries/distributed.ts";
import { keras } from "./libraries/keras.ts";
import { lightning } from "./libraries/lightning.ts";
import type { Recipes } from "./libraries/recipes.ts";
import { trainer } from "./libraries/trainer.ts";
import { fixOnMount } from "./mounts.ts";
import { COPY_FIRST, fixOfLoss } from "./state.ts";

/** Trainer saves through Accelerate, so it comes first. */
const LIBRARIES: Recipes[] = [trainer, lightning, accelerate, keras, distributedCheckpoints, xgboost, lightgbm];

export function fixOf(fault: FoundFault): string | undefined {
  const { losses, cause, scene, sources } = fault.diagnosis;
  const writes = scene.savers
    .flatMap(({ files }) => files)
    .filter(({ does, site }) => does === "write" && site.frames.length > 0);
  const [library] = LIBRARIES.flatMap((recipes) => {
    const save = writes.find((use) => librariesOf(use).some((module) => recipes.saves.test(module)));
    const statement = statementOf(save?.site);
    return save && statement ? [{ recipes, at: { save, statement, scene } }] : [];
  });
  const edits = [
    // Skipping batches may draw random numbers, so it comes before those are restored.
    ...losses
      .toSorted((a, b) => Number(b.part === "data") - Number(a.part === "data"))
      .flatMap((loss) => library?.recipes.forLoss?.(loss, library.at) ?? fixOfLoss(loss, scene)),
    ...(cause && !(cause.is === "numbered again" && losses.some(({ part }) => part === "other"))
      ? (fixOnMount(cause, scene.storage) ?? library?.recipes.forCause?.(cause, library.at) ?? fixOfCause(cause, scene))
      : []),
  ];
  if (edits.length === 0) edits.push(...(library?.recipes.otherwise?.(fault, library.at) ?? fixOfEvidence(fault)));
  return edits.length > 0
    ? describeEdits(edits, scene, sources[0]?.file).split("\n").map(asText).join("\n")
    : undefined;
}

/** Where no cause was shown by a run, the way that it went wrong may still say what to do. */
function fixOfEvidence({ problem, diagnosis: { lost, scene } }: FoundFault): Edit[] {
  if (problem.kind === "lost-log") return say(`Open ${problem.file} to append to it, or write its old rows back.`);
  if (lost.some(({ how }) => how === "dropped"))
    return say("Save only right after an update, when no gradients are half summed.");
  if (lost.some(({ how }) => how === "of another update") && savesInBackground(scene)) return COPY_FIRST;
  return [];
}
