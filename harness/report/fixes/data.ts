// What to do about a restart that has other batches.
import { tokensOf, valueAt } from "../../sweep/diagnose/differences.ts";
import { loopsAtJoin } from "../../sweep/diagnose/loops.ts";
import type { LoaderFault, Loss } from "../../sweep/diagnose/losses.ts";
import { type Site, type Statement, statementOf } from "../../sweep/diagnose/notes.ts";
import { unpackingOf } from "../../sweep/diagnose/payload.ts";
import { mainFileOf, type Scene } from "../../sweep/diagnose/scene.ts";
import { describeLine, nameOf } from "../words/losses.ts";
import { addAfter, addBefore, change, type Edit, moduleIn, say } from "./edits.ts";
import { siblingsOf } from "./save-and-load.ts";
import { nameAt } from "./spelling.ts";

/** A loader that shuffles with the global generator has an order that no restart can draw again. */
function giveOwnGenerator(scene: Scene): Edit[] | undefined {
  const loaders = scene.restarts.flatMap(({ statements }) => statements);
  for (const statement of loaders) {
    const given = statement.calls.find((call) => call.function.endsWith("DataLoader"))?.arguments ?? [];
    const shuffle = given.find(({ keyword, text }) => keyword === "shuffle" && text !== "False");
    if (!shuffle) continue;
    if (given.some(({ keyword }) => keyword === "generator")) return undefined;
    const torch = moduleIn(scene, statement.file, "torch");
    const [from = ""] = /shuffle *= */.exec(statement.text) ?? [];
    const edits = change(statement, from, `generator=${torch.name}.Generator().manual_seed(0), ${from}`);
    return edits && [...torch.edits, ...edits];
  }
  return undefined;
}

export function fixOfLoader(loss: Loss, { is, loader, by }: LoaderFault, scene: Scene): Edit[] {
  const [it, line] = [nameOf(loss.name), describeLine(by, scene)];
  const [epochs, batches] = loopsAtJoin({
    ...loss.joined,
    restart: { ...loss.joined.restart, join: loss.joined.restart.seam },
  });
  const [, iterated] = /\bin (?:enumerate\(|tqdm\()*([\w.]+)\W/.exec(batches?.text ?? "") ?? [];
  const own =
    loader.isShuffled && !loader.hasGenerator && /^\w+$/.test(epochs?.target ?? "") && giveOwnGenerator(scene);
  const seeding =
    own && batches && iterated
      ? [...own, addBefore(batches, `${iterated}.generator.manual_seed(${epochs?.target})`)]
      : say(
          `Give ${it} a torch.Generator of its own as generator=, unless it has one, and seed that with the epoch's number before ${line}.`,
        );
  if (is === "shuffles anew") return seeding;
  if (is === "new workers")
    return say("Set persistent_workers=False, so that each epoch's workers start alike in every run.").concat(
      loader.hasGenerator ? [] : seeding,
    );
  const skipping = say(
    `Save the epoch and how many of its batches are done. In the first epoch of a restart, skip that many at ${line}.`,
  );
  return loader.isShuffled && !loader.hasGenerator ? [...seeding, ...skipping] : skipping;
}

export function makeLater(made: Site | undefined, load: Site | undefined, { restarts }: Scene): Edit[] | undefined {
  const [maker, loader] = [statementOf(made), statementOf(load)];
  const [what, loading] = (maker && loader && siblingsOf(maker, loader)) || [];
  const follows = ({ file, scope, line }: Statement) =>
    file === what?.file && scope === maker?.scope && line > (loading?.end ?? Infinity);
  const [before] = restarts.flatMap(({ statements }) => statements.filter(follows)).sort((a, b) => a.line - b.line);
  return what && before && before.blocks.length === maker?.blocks.length ? [{ do: "move", what, before }] : undefined;
}

/** By a count that the restart does restore, if the items that were taken are a multiple of that. */
export function skipAhead(loss: Loss, scene: Scene): Edit[] | undefined {
  const { saver, restart } = loss.joined;
  const { timeline } = restart;
  const [{ wanted, got, place } = {}] = loss.differences;
  const behind = Number(wanted?.digest) - Number(got?.digest);
  if (!place || !(behind > 0)) return undefined;
  const token = tokensOf(place).at(-1) as string;
  const steps = timeline.notes.steps.slice(0, restart.join + 1);
  const used =
    steps.map(({ site }) => statementOf(site)).find((each) => each?.reads.includes(token)) ??
    statementOf(steps.at(-1)?.site);
  const loop = used && { ...used, ...used.blocks.findLast(({ isLoop }) => isLoop) };
  const beforeUse = steps.findIndex(
    ({ site }) => statementOf(site)?.line === loop?.line && statementOf(site)?.file === loop?.file,
  );
  // Skipping may draw random numbers, so it is best done inside the load, before those are restored.
  const load = unpackingOf(scene, loss.joined, mainFileOf(scene) ?? "");
  const isMade = load && timeline.at(load.step).has(place.name) && nameAt(loss.name, load.statement, scene.restarts);
  const [at, step] = isMade ? [load.statement, Math.min(load.step + 1, restart.join)] : [used, beforeUse];
  const counts = [...timeline.at(step).keys()].flatMap((name) => {
    const count = Number(valueAt(restart, name, step)?.digest);
    const by = statementOf(timeline.versionsOf(name, step).findLast((version) => version.step <= step)?.by);
    const isSetting =
      Number(valueAt(saver, name, saver.join)?.digest) === count && saver.timeline.digestsOf(name).size === 1;
    const isCount =
      timeline.notes.places.get(name)?.kind === "number" &&
      saver.timeline.at(saver.join).has(name) &&
      !name.includes("[");
    const spelled = at && by && isCount && !isSetting && nameAt(name, at, scene.restarts);
    return spelled && count > 1 && behind % count === 0
      ? [{ spelled, times: behind / count, isLoaded: /\[["']/.test(by.text) }]
      : [];
  });
  const [best] = counts.sort(
    (a, b) => Number(b.isLoaded) - Number(a.isLoaded) || a.times - b.times || a.spelled.length - b.spelled.length,
  );
  const it = at && nameAt(loss.name, at, scene.restarts);
  if (!best || !loop || !it) return undefined;
  const code = `for _ in range(${best.times > 1 ? `${best.times} * ` : ""}${best.spelled}):\n    next(${it})`;
  const shuffles = timeline.notes.steps.some(({ loader }) => loader?.isShuffled && !loader.hasGenerator);
  return [
    ...((shuffles && giveOwnGenerator(scene)) || []),
    isMade ? addAfter(load.statement, code) : addBefore(loop, code),
  ];
}

export function setBack(loss: Loss, scene: Scene): Edit[] | undefined {
  const [, ofAnEpoch] = loopsAtJoin(loss.joined);
  const it = ofAnEpoch && nameAt(loss.name, ofAnEpoch, scene.restarts);
  return it ? [addAfter(ofAnEpoch, `${it} = ${Number(loss.differences[0]?.wanted.digest)}`)] : undefined;
}

export function shiftStart(load: Site | undefined, ahead: number): Edit[] | undefined {
  const statement = statementOf(load);
  const [, value] = /^[\w.]+ = (\w+\[[^\]]+\])( \+ 1)?$/.exec(statement?.text ?? "") ?? [];
  if (!statement || !value) return undefined;
  const isRaised = statement.text.endsWith(" + 1");
  return isRaised && ahead > 0
    ? change(statement, `${value} + 1`, value)
    : change(statement, value, `${value} ${ahead < 0 ? "+" : "-"} 1`);
}
