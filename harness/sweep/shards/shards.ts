// A sweep over several machines: one records, each shard restarts from its share, and one merges and concludes.
import { randomBytes } from "node:crypto";
import { mkdir } from "node:fs/promises";
import { InputError } from "../../base/errors.ts";
import { judge } from "../../judge/judge.ts";
import type { Settings } from "../../model/settings.ts";
import type { SweepOptions, VerifyOptions } from "../../model/verify-options.ts";
import { type Beginning, begin, restartingHere } from "../begin.ts";
import { explore, type Share } from "../explore.ts";
import { faultsOf } from "../faults/faults.ts";
import { EMPTY_STATE } from "../media/state.ts";
import { readOptions, shardOf } from "../options.ts";
import type { Observer } from "../outcome.ts";
import type { CrashPoint } from "../plan/crash-point.ts";
import { inOrderOfInference, SAVES_FIRST, type Shard, shareOf } from "../plan/order.ts";
import { SecretSlots } from "../replay/secret-slots.ts";
import type { Progress } from "../restart/restart.ts";
import { judgeTrials, repeatsIn, type Trials } from "../restart/trials.ts";
import type { Rig } from "../run/rig.ts";
import { deadlineOf, undefinedIfOutOfTime } from "../time-limit.ts";
import { type RigSetting, withRig, withRigAt } from "../with-rig.ts";
import { type PieceIndex, readPieces, writePieces } from "./pieces.ts";
import { type Identity, identityOfSweep, requireSameSweep } from "./same-sweep.ts";
import { filesWithin, SharedPlace } from "./shared-place.ts";

interface Recording extends Pick<Beginning, "recording" | "references" | "trials" | "lives"> {
  id: string;
  identity: Identity;
  root: string;
  needsRealFolder: boolean;
  isReadByKey: Rig["isReadByKey"];
  pieces: PieceIndex;
  /** A finished save that each machine restarts from first, to show that it does as the one that recorded. */
  sample?: CrashPoint;
}

/** How many restarts a machine made. `needs` are the variables that the others must have, for secrets that were not stored. */
export interface HandedOver {
  restarts: number;
  needs: string[];
}

/** A result that is left from an earlier recording has another name, and so counts as missing. */
const nameOf = ({ index, count }: Shard, id: string) => `shard-${index}-of-${count}-${id}`;

/** All that the later plans go by: the first finished saves, and the points of the further runs. */
function firstPoints(points: CrashPoint[]): CrashPoint[] {
  const saves = inOrderOfInference(points.filter(({ sort }) => sort === "settled")).slice(0, SAVES_FIRST);
  return points.filter((point) => (point.sort === "settled" ? saves.includes(point) : point.between === undefined));
}

/** The further finished saves are dealt out in turn. */
function pointsOf(points: CrashPoint[], shards: Shard[]): CrashPoint[] {
  const own = new Set([
    ...firstPoints(points),
    ...shards.flatMap((shard) => shareOf(points, shard).filter(({ between }) => between)),
  ]);
  const isDealt = ({ sort, save = 0 }: CrashPoint) =>
    sort === "settled" && shards.some(({ index, count }) => save % count === index - 1);
  return points.filter((point) => own.has(point) || isDealt(point));
}

const shareFor = (shards: Shard[], confirms: boolean): Share => ({
  of: (points) => pointsOf(points, shards),
  hasLaterLives: true,
  confirms,
});

/** What is inferred from these is inferred again by whoever gets them. */
const ownRunsIn = ({ trials, inferences }: Progress, before: Trials = new Map()): Trials =>
  new Map([...trials].filter(([stateId, runs]) => !inferences.has(stateId) && runs !== before.get(stateId)));

function requireLocal(options: SweepOptions): SweepOptions {
  if (options.on === "sagemaker")
    throw new InputError(
      "--on sagemaker spreads the restarts by itself, so it takes no --record, --recording or --merge.",
    );
  return options;
}

/** Makes the runs that every shard needs, once. */
export async function recordForShards(
  given: VerifyOptions,
  where: string,
  settings: Settings,
  observer: Observer,
): Promise<HandedOver> {
  const options = requireLocal(readOptions(given));
  const deadline = deadlineOf(options);
  const place = await SharedPlace.open(where, options.cwd);
  // A place that cannot be reached is better known before the work.
  await place.names();
  return withRig(options, { deadline }, observer, async (rig) => {
    const beginning = await begin(rig, settings, observer.tell);
    const { recording, references, lives } = beginning;
    const { faults } = faultsOf(options);
    const explored = await explore({
      ...rig,
      ...beginning,
      tell: observer.tell,
      faults,
      deadline,
      share: shareFor([], false),
    });
    const { inspections } = judgeTrials(references, explored.points, explored.trials);
    const sample = explored.points.find(
      ({ sort }, index) => sort === "settled" && inspections[index]?.resumed && !inspections[index].problem,
    );
    const runs = { recording, references, lives, sample, trials: ownRunsIn(explored) };
    const slots = new SecretSlots(rig.secrets);
    const id = randomBytes(4).toString("hex");
    let pieces: PieceIndex = [];
    await place.putFile("checkpoints", async (file) => {
      pieces = await writePieces(file, filesWithin(runs), rig, slots);
    });
    const { root, protection } = rig.places;
    const needsRealFolder = protection.by === "a copy" && protection.setAside !== undefined;
    const identity = await identityOfSweep(options, recording.run.end.workReads ?? []);
    const data: Recording = { ...runs, id, identity, root, needsRealFolder, pieces, isReadByKey: rig.isReadByKey };
    await place.putParcel("recording", data, slots);
    return { restarts: runs.trials.size, needs: slots.variables };
  });
}

/** Restarts from one shard's share of a recording, and leaves the runs beside that. */
export async function runShard(given: VerifyOptions, where: string, observer: Observer): Promise<HandedOver> {
  const options = requireLocal(readOptions(given));
  const [shard, deadline] = [shardOf(options), deadlineOf(options)];
  const place = await SharedPlace.open(where, options.cwd);
  return withRecording(place, options, { deadline }, observer, async (rig, beginning, { id }) => {
    const { faults } = faultsOf(options);
    const share = shareFor([shard], false);
    const explored = await explore({ ...rig, ...beginning, tell: observer.tell, faults, deadline, share });
    const trials = ownRunsIn(explored, beginning.trials);
    const slots = new SecretSlots(rig.secrets);
    await place.putParcel(nameOf(shard, id), trials, slots);
    return { restarts: trials.size, needs: slots.variables };
  });
}

/** Does the work of a sweep that begins with all that the shards have run. */
export async function withShards<Result>(
  options: SweepOptions,
  setting: RigSetting,
  observer: Observer,
  work: (rig: Rig, beginning: Beginning) => Promise<Result>,
): Promise<Result> {
  requireLocal(options);
  const place = await SharedPlace.open(options.merge ?? "", options.cwd);
  return withRecording(place, options, setting, observer, async (rig, beginning, { id }, histories) => {
    const trials = new Map(beginning.trials);
    const shards: Shard[] = [];
    for (const name of await place.names()) {
      const [index = 0, count = 0] = name.match(/\d+/g)?.map(Number) ?? [];
      if (name !== nameOf({ index, count }, id)) continue;
      const parcel = await place.takeParcel<Trials>(name);
      await parcel.unpackHistories(histories);
      shards.push({ index, count });
      for (const [stateId, runs] of parcel.data)
        if (runs.length > (trials.get(stateId)?.length ?? 0)) trials.set(stateId, runs);
    }
    return work(rig, { ...beginning, trials, share: shareFor(shards, true), gap: gapIn(shards) });
  });
}

/** If they were split in several ways, one whole way is enough. */
function gapIn(shards: Shard[]): Beginning["gap"] {
  const ways = [...new Set(shards.map(({ count }) => count))].map((count) => {
    const all = Array.from({ length: count }, (_, place) => place + 1);
    return {
      count,
      missing: all.filter((index) => !shards.some((each) => each.index === index && each.count === count)),
    };
  });
  const [best] = ways.sort((a, b) => a.missing.length - b.missing.length);
  return best?.missing.length === 0 ? undefined : { lacks: "a shard", missing: [], ...best };
}

async function withRecording<Result>(
  place: SharedPlace,
  options: SweepOptions,
  setting: RigSetting,
  observer: Observer,
  work: (rig: Rig, beginning: Beginning, stored: Recording, histories: string) => Promise<Result>,
): Promise<Result> {
  const { data: stored, unpackHistories } = await place.takeParcel<Recording>("recording");
  const { root, needsRealFolder, recording, references, trials, lives } = stored;
  await requireSameSweep(stored.identity, options);
  return withRigAt(options, { ...setting, root, needsRealFolder }, observer, async (rig) => {
    const warming = recording.launch.warm && rig.warmer.warmUp();
    const histories = setting.histories ?? rig.places.scratch;
    await mkdir(histories, { recursive: true });
    await unpackHistories(histories);
    await place.takeFile("checkpoints", (file) => readPieces(file, stored.pieces, rig.store));
    for (const [path, isRead] of stored.isReadByKey) rig.isReadByKey.set(path, isRead);
    await warming;
    const here = restartingHere(rig, recording);
    const beginning = { ...here, recording, references, trials, lives, share: shareFor([], false) };
    await requireLikeMachine(rig, beginning, stored.sample).catch(undefinedIfOutOfTime);
    observer.tell({ is: "recognised", dialect: references.dialect, reference: references.reference });
    return work(rig, beginning, stored, histories);
  });
}

/** On other hardware or libraries every restart would differ from the recording, through no fault of the program's. */
async function requireLikeMachine({ warmer }: Rig, beginning: Beginning, sample?: CrashPoint): Promise<void> {
  const { restarter, references, recording, trials } = beginning;
  const run = await restarter.restart(sample ?? { state: EMPTY_STATE }, "usual", { teaches: true });
  if (recording.launch.warm && (await warmer.warmUp())) await warmer.warmFurther();
  if (!sample) return;
  const kill = { ...sample.kill, previous: undefined };
  const repeats = repeatsIn(trials);
  const [inspection] = judge({ ...references, repeats, restarts: [{ kill, runs: [run] }] }).inspections;
  if (inspection?.problem)
    throw new InputError(
      `A restart that was sound on the machine that recorded is not on this one (${inspection.problem.kind}). Use machines of one kind with the same libraries, and the same working folder if the checkpoints hold its path. Or record again here.`,
    );
}
