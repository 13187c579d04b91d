// What to do about each way of losing state.
import { isInStateDict, valueAt } from "../../sweep/diagnose/differences.ts";
import type { Held } from "../../sweep/diagnose/in-saves.ts";
import { loopsAtJoin } from "../../sweep/diagnose/loops.ts";
import type { Loss } from "../../sweep/diagnose/losses.ts";
import { type Site, type Statement, shownName, statementOf } from "../../sweep/diagnose/notes.ts";
import { payloadOf, unpackingOf } from "../../sweep/diagnose/payload.ts";
import { mainFileOf, readerOf, type Scene, savesInBackground, writerOf } from "../../sweep/diagnose/scene.ts";
import { describeLine, nameOf } from "../words/losses.ts";
import { fixOfLoader, makeLater, setBack, shiftStart, skipAhead } from "./data.ts";
import { addAfter, addBefore, change, type Edit, indented, moduleIn, say } from "./edits.ts";
import {
  type Amend,
  entriesInOtherSaves,
  entryIn,
  frameBeside,
  guardOf,
  isTrainingLoop,
  keysTo,
  loadFrom,
  moveBefore,
  saveAndLoad,
  siblingsOf,
} from "./save-and-load.ts";
import { keyFor, nameAt } from "./spelling.ts";

export const COPY_FIRST = say(
  "Copy the state before it is handed to the writer, as with copy.deepcopy, so that training cannot change it.",
);

export function fixOfLoss(loss: Loss, scene: Scene): Edit[] {
  const { why } = loss;
  const it = nameOf(loss.name);
  const main = mainFileOf(scene) ?? "";
  const [saveLine, loadLine] = [writerOf(scene, main), readerOf(scene, main)].map((use) =>
    describeLine(use?.site, scene),
  );
  const keep = () =>
    saveAndLoad(loss, scene, differsAmongRanks(loss, scene) ? perRank(scene) : undefined) ??
    say(`Save ${it} with the rest at ${saveLine}, and restore it after ${loadLine}.`);
  const load = (held?: Held) => held && loadFrom(loss, scene, held.path, keysTo(loss, held));
  const line = describeLine(why && "by" in why ? why.by : undefined, scene);
  const place = loss.differences[0]?.place;
  if (!why) return [];
  switch (why.is) {
    case "never saved":
      return (place?.kind === "unsaved buffer" && persist(loss, scene)) || keep();
    case "made anew":
      return (
        makeLater(why.by, why.before, scene) ??
        skipAhead(loss, scene) ??
        say(`Save how many items were taken from ${it}, and skip as many after ${loadLine}.`)
      );
    case "off by one":
      return (
        shiftStart(why.by, why.ahead) ??
        say(
          `In a restart, begin the loop at ${describeLine(why.loop, scene)} one ${it} ${why.ahead < 0 ? "later" : "earlier"}.`,
        )
      );
    case "replaced":
      return (
        loadInPlace(why.by) ??
        say(`Load into the tensors that are there, as load_state_dict does, or make ${it} after ${line}.`)
      );
    case "kept too long":
      return (
        setBack(loss, scene) ??
        say(`Set ${it} back once the restart has picked up, so that it holds for the first epoch alone.`)
      );
    case "not loaded":
      return load(why.held) ?? say(`After ${loadLine}, load ${it} from ${why.held.path}.`);
    case "saved too early": {
      const save = payloadOf(scene, why.held?.path ?? main)?.site ?? writerOf(scene, main)?.site;
      return (save && moveBefore(why.by, save)) ?? say(`Save after ${line} has run, and not before.`);
    }
    case "done again":
      return keep();
    case "saved at another moment":
      return savesInBackground(scene) ? COPY_FIRST : keep();
    case "saved otherwise":
      return keep();
    case "overwritten":
      return (
        restoreMode(loss, scene) ??
        load(why.held) ??
        loadAgain(why.loadedBy, why.by, loss) ??
        say(`Restore ${it} after ${line}, or skip that line in a restart.`)
      );
    case "rounded":
      if (why.when === "saved") return saveUnconverted(why.held, scene) ?? keep();
      return byParameterName(loss, scene) ?? load(why.held) ?? say(`Load ${it} without the conversion at ${line}.`);
    case "another place":
      return (
        inOneOrder(loss, scene) ??
        load(why.held) ??
        say(`At ${line}, load ${it} from the key that it was saved under, ${why.held.key}.`)
      );
    case "another rank":
      return keep();
    case "begins the epoch again":
    case "shuffles anew":
    case "new workers":
      return fixOfLoader(loss, why, scene);
  }
}

function differsAmongRanks({ differences }: Loss, { joins }: Scene): boolean {
  const digestsOf = (name: string) => new Set(joins.map(({ saver }) => valueAt(saver, name, saver.join)?.digest));
  return differences.some(({ place }) => !isInStateDict(place) && digestsOf(place.name).size > 1);
}

/** Every rank must take part in the gathering, though only one may save. */
function perRank(scene: Scene): Amend {
  const { file = "" } = statementOf(writerOf(scene, mainFileOf(scene) ?? "")?.site) ?? {};
  const { name: torch } = moduleIn(scene, file, "torch");
  const runsOnAll = ({ file, line }: { file: string; line: number }) =>
    scene.savers.every(
      ({ rank, statements }) => rank === 0 || statements.some((each) => each.file === file && each.line === line),
    );
  return {
    index: `[${torch}.distributed.get_rank()]`,
    save({ site }, value, key) {
      const around = site.frames.flatMap(({ statement }) =>
        statement
          ? [...statement.blocks.toReversed(), statement].map((each) => ({ ...each, file: statement.file, statement }))
          : [],
      );
      const at = around.findLast(runsOnAll) ?? around[0];
      const isSameFunction = at?.statement === site.frames.at(-1)?.statement;
      // The save may be in a function that only one rank calls, and the list then needs a holder that both can reach.
      const isMethod = [at?.statement, statementOf(site)].every((each) => each?.reads.includes(`${each.scope}:self`));
      const list = isSameFunction ? `${key}s` : `${isMethod ? "self" : torch}.${key}s`;
      const code = `${list} = [None] * ${torch}.distributed.get_world_size()\n${torch}.distributed.all_gather_object(${list}, ${value})`;
      return { edits: at ? [addBefore(at, code)] : [], value: list };
    },
  };
}

function persist({ differences }: Loss, { savers }: Scene): Edit[] | undefined {
  const statements = savers.flatMap((notes) => notes.statements);
  const edits = differences.map(({ place }) => {
    const isIt = ({ text }: Statement) =>
      text.includes("register_buffer") && new RegExp(`["']${place.path.at(-1)?.key}["']`).test(text);
    const statement = statements.find(isIt);
    return statement && change(statement, "persistent=False", "persistent=True");
  });
  return edits.every(Boolean) ? edits.flatMap((each) => each ?? []) : undefined;
}

function restoreMode(loss: Loss, scene: Scene): Edit[] | undefined {
  if (!loss.differences.every(({ place, wanted }) => place.kind === "mode" && Number(wanted.digest) === 1))
    return undefined;
  const [loop] = loopsAtJoin(loss.joined);
  const it = loop && nameAt(loss.name, loop, scene.restarts);
  return it ? [addBefore(loop, `${it}.train()`)] : undefined;
}

function loadInPlace(by: Site | undefined): Edit[] | undefined {
  const statement = statementOf(by);
  if (statement?.text.includes("assign=True")) return change(statement, "assign=True", "assign=False");
  const [, value] = (statement?.target && /^[\w.]+ = (\w+\[.*\])$/.exec(statement.text)) || [];
  return statement && value ? change(statement, statement.text, `${statement.target}.data.copy_(${value})`) : undefined;
}

/** Takes away the call that the state goes through on its way into the save. */
function saveUnconverted(held: Held | undefined, scene: Scene): Edit[] | undefined {
  const { statement } = (held && payloadOf(scene, held.path)) ?? {};
  for (const { function: name, arguments: given } of statement?.calls ?? []) {
    const call = `${name}(${given[0]?.text})`;
    const isOfThisKey = new RegExp(`${held?.key.split(".")[0]?.replace(/\W/g, ".")}["']?\\s*[:=]\\s*$`).test(
      statement?.text.split(call)[0] ?? "",
    );
    if (statement && given[0] && isOfThisKey) return change(statement, call, given[0].text);
  }
  return undefined;
}

/** The same call once more, after the line that undid it. */
function loadAgain(loadedBy: Site | undefined, by: Site | undefined, loss: Loss): Edit[] | undefined {
  for (const { statement } of loadedBy?.frames.toReversed() ?? []) {
    const later = statement && frameBeside(statement, by);
    const [at] = (later && siblingsOf(later, statement)) ?? [];
    if (
      !statement ||
      !at ||
      isTrainingLoop(at, loss) ||
      statement.text.includes("\n") ||
      statement.end > statement.line
    )
      continue;
    const guard = guardOf({ statement, holder: "" }, at, "");
    return [addAfter(at, guard ? `if ${guard}:\n${indented(statement.text)}` : statement.text)];
  }
  return undefined;
}

/** `load_state_dict` matches an optimizer's state to its parameters by their order, and a set has another in each process. */
function inOneOrder({ name, differences: [first], joined: { saver } }: Loss, scene: Scene): Edit[] | undefined {
  if (first?.place.kind !== "optimizer state" || !first.place.owner) return undefined;
  const { statements, places } = saver.timeline.notes;
  const isASet = (token: string) => /^(frozen)?set$/.test(places.get(token)?.path.at(-1)?.class ?? "");
  const edits = statements.flatMap((statement) =>
    statement.reads.filter(isASet).flatMap((token) => {
      const [loop, set] = new RegExp(`\\bfor .*? in \\(?(${shownName(token)})\\b`).exec(statement.text) ?? [];
      return (loop && change(statement, loop, `${loop.slice(0, -(set?.length ?? 0))}sorted(${set})`)) || [];
    }),
  );
  const made = statements.find(({ target, calls }) => target === shownName(name) && calls.length > 0);
  const line = made ? `, at ${scene.nameOf(made.file)}:${made.line}` : "";
  return edits.length > 0
    ? edits
    : say(`Give ${nameOf(name)} its parameters in the same order in every run, such as sorted by name${line}.`);
}

/** `load_state_dict` casts an optimizer's state to the type of its parameters. */
function byParameterName(loss: Loss, scene: Scene): Edit[] | undefined {
  const { place } = loss.differences[0] ?? {};
  const path = (loss.why && "held" in loss.why && loss.why.held?.path) || "";
  const parameter = place && isInStateDict(place) && /\.state\[(.*)\]\.\w+$/.exec(place.name)?.[1];
  const model = [...loss.joined.saver.timeline.notes.places.values()].find(
    ({ name, kind }) => kind === "parameter" && name.replace(/^\w+:/, "") === parameter,
  )?.owner;
  const [payload, unpacking] = [payloadOf(scene, path), unpackingOf(scene, loss.joined, path)];
  if (!model || !payload || !unpacking) return undefined;
  const reach = (at: Statement) =>
    [loss.name, model].map((name) => nameAt(name, at, [...scene.savers, ...scene.restarts]));
  const [[optimizer, saved], [again, loaded]] = [reach(payload.statement), reach(unpacking.statement)];
  if (!optimizer || !saved || !again || !loaded) return undefined;
  const key = `${keyFor(loss, [])}_by_name`;
  const value = `{name: ${optimizer}.state[p] for name, p in ${saved}.named_parameters() if p in ${optimizer}.state}`;
  const code = `for name, p in ${loaded}.named_parameters():
    for part, value in ${unpacking.holder}["${key}"].get(name, {}).items():
        ${again}.state[p][part] = value.to(p.device) if getattr(value, "ndim", 0) else value`;
  const entry = entryIn(payload, key, value);
  return entry && [...entry, ...entriesInOtherSaves(payload, scene, key, value), addAfter(unpacking.statement, code)];
}
