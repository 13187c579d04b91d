import { patternOf } from "../../base/names.ts";
import type { HeldCall } from "../../hosts/runner.ts";
import type { ObjectVerb } from "../../storage/s3-layer/layer.ts";
import { changedPaths, isObject, partOf, type State, sizeOf } from "../media/state.ts";
import type { Change } from "../plan/life.ts";
import type { LiveRun, Watcher } from "../run/watcher.ts";

// Past these, a copy is made each time the size or the count has doubled, or the work would grow with its square.
const EVERY_WRITE_BYTES = 8 * 2 ** 20;
const EVERY_REPEAT = 64;
/** In a checkpoint of more files than this, each state costs so much that fewer repeats are kept. */
const MANY_FILES = 256;
const EVERY_REPEAT_AMONG_MANY = 8;
/** A file of this size or less may be a note of which step was saved. */
const SMALL_FILE_BYTES = 4096;

/** Records the state after each change. A traced run is held before each call, and any other is sampled. */
export class Recorder implements Watcher {
  readonly pauses = "changes";
  readonly tickMs = 2;
  readonly changes: Change[] = [];
  /** Whether some changes were passed over. */
  thinned = false;
  #latest: State;
  #previous?: HeldCall & { printed: number; at: number; verb?: ObjectVerb };
  #stamp = "";
  /** How often each sort of call was made since the program last printed. */
  readonly #repeats = new Map<string, number>();
  #since = { touched: new Set<string>(), keptBytes: true };
  /** The calls since the last state went on with files like those before it, so the rest need not be looked at again. */
  #isMoreOfTheSame = false;
  /** Another process may have been let go with its call on one of these, and not have made it yet. */
  #touchedBefore = new Set<string>();

  constructor(initial: State) {
    this.#latest = initial;
  }

  onCall(call: HeldCall, run: LiveRun): void {
    if (call.kind === "output" || call.kind === "batch") return;
    const printed = run.log.catchUp({ isStill: true });
    const isThinned = this.#isRepeat(call, printed) || this.#growsLargeFile(call, run);
    this.thinned ||= isThinned;
    const previous = this.#previous;
    const isLikeThePrevious =
      previous?.printed === printed &&
      patternOf(previous.path) === patternOf(call.path) &&
      [previous, call].every(({ kind }) => kind === "create" || kind === "write" || kind === "delete");
    this.#isMoreOfTheSame &&= isLikeThePrevious;
    // What is seen before this call is the work of the one before it.
    if (!isThinned) {
      if (this.#isMoreOfTheSame && this.#latest.size > MANY_FILES) this.#noteTouched(run);
      else this.onEnd(run);
      this.#isMoreOfTheSame = true;
    }
    this.#previous = { ...call, printed, at: run.log.now() };
    this.#since.touched.add(call.path);
    this.#since.keptBytes &&= call.keepsBytes ?? false;
  }

  onObject(uri: string, verb: ObjectVerb, run: LiveRun): void {
    const printed = run.log.catchUp({ isStill: true });
    const held = this.#previous;
    // The work of the last held call comes first, and must not be taken for this one's.
    const files = partOf(run.slot.record(this.#since), (path) => !isObject(path));
    run.readMetricFiles();
    this.#note(new Map([...files, ...partOf(this.#latest, isObject)]), run);
    this.#previous = { kind: "write", path: uri, background: false, printed, verb, at: run.log.now() };
    this.onEnd(run);
    this.#previous = held && { ...held, at: run.log.now() };
  }

  async onTick(run: LiveRun): Promise<void> {
    if (run.isTraced || run.slot.stamp() === this.#stamp) return;
    await run.frozen(async () => {
      this.#stamp = run.slot.stamp();
      run.log.catchUp({ isStill: true });
      this.onEnd(run);
    });
  }

  onEnd(run: LiveRun): void {
    const state = run.slot.record(this.#since);
    // Rows that are read now were written after the last held call, and before the next.
    run.readMetricFiles();
    this.#note(state, run);
  }

  #noteTouched(run: LiveRun): void {
    const touched = new Set([...this.#touchedBefore, ...this.#since.touched]);
    this.#note(run.slot.record({ ...this.#since, touched, state: this.#latest }), run);
  }

  #note(state: State, { log, slot }: LiveRun): void {
    this.#touchedBefore = this.#since.touched;
    this.#since = { touched: new Set(), keptBytes: true };
    const paths = changedPaths(this.#latest, state);
    this.#latest = state;
    if (paths.length === 0) return;
    const at = this.#previous?.at ?? log.now();
    this.changes.push({
      state,
      paths,
      verb: this.#previous?.verb,
      at,
      printed: this.#previous?.printed ?? log.catchUp(),
      background: this.#previous?.background ?? false,
      numbers: paths.flatMap((path) => this.#numbersIn(path, state, slot)),
    });
    log.record({ type: "state-changed", attempt: 1, paths: paths.slice(0, 100) }, at);
  }

  #numbersIn(path: string, state: State, slot: LiveRun["slot"]): number[] {
    const entry = state.get(path);
    if (!entry) return [];
    const content = sizeOf(entry) <= SMALL_FILE_BYTES ? slot.head(entry) : undefined;
    const text = content && !content.includes(0) ? `${path} ${content}` : path;
    return (text.match(/(?<![\d.])\d+(?!\d|\.\d)/g) ?? []).map(Number);
  }

  /** Such as the writes of one file, or the files of one save whose names differ only in their digits. */
  #isRepeat({ kind, path }: HeldCall, printed: number): boolean {
    if (printed !== this.#previous?.printed) this.#repeats.clear();
    const sort = `${kind} ${patternOf(path)}`;
    const count = (this.#repeats.get(sort) ?? 0) + 1;
    this.#repeats.set(sort, count);
    const kept = this.#latest.size > MANY_FILES ? EVERY_REPEAT_AMONG_MANY : EVERY_REPEAT;
    return count > kept && !Number.isInteger(Math.log2(count));
  }

  #growsLargeFile({ kind, path }: HeldCall, { slot }: LiveRun): boolean {
    const copied = sizeOf(this.#latest.get(path));
    if (kind !== "write" || this.#previous?.kind !== "write" || path !== this.#previous.path) return false;
    const listed = copied > EVERY_WRITE_BYTES ? slot.list().get(path) : undefined;
    const size = typeof listed === "object" ? Number(listed.stats.size) : 0;
    return copied > EVERY_WRITE_BYTES && size < 2 * copied;
  }
}
