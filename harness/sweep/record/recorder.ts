import { patternOf } from "../../base/names.ts";
import type { HeldCall, RunEnd } from "../../hosts/runner.ts";
import type { ObjectVerb } from "../../storage/s3-layer/layer.ts";
import { changedPaths, isObject, partOf, type State, sizeOf } from "../media/state.ts";
import type { Since } from "../media/state-store.ts";
import type { Change } from "../plan/life.ts";
import type { LiveRun, Watcher } from "../run/watcher.ts";
import { Ranks } from "../strikes/family.ts";

const SAMPLE_EVERY_MS = 2;
// Past these, a copy is made each time the size or the count has doubled, or the work would grow with its square.
const EVERY_WRITE_BYTES = 8 * 2 ** 20;
const EVERY_REPEAT = 64;
/** Each state of a checkpoint with more files than this costs so much that a count must grow fourfold for the next. */
const MANY_FILES = 256;
/** A file of this size or less may be a note of which step was saved. */
const SMALL_FILE_BYTES = 4096;

/** Records the state after each change. A traced run is held before each call, and any other is sampled. */
export class Recorder implements Watcher {
  readonly pauses = "changes";
  tickMs?: number;
  readonly changes: Change[] = [];
  /** Whether some changes were passed over. */
  thinned = false;
  #latest: State;
  #previous?: HeldCall & { printed: number; at: number; verb?: ObjectVerb; rank?: number };
  readonly #writers = new Set<number>();
  #ranks?: Ranks;
  #stamp = "";
  /** How often each sort of call was made since the program last printed. */
  readonly #repeats = new Map<string, number>();
  #since = { touched: new Set<string>(), keptBytes: true };
  /** Nothing was printed since the last state, and each call changed one file, so the rest need not be looked at again. */
  #onlyTouchedChanged = false;
  /** Another process may have been let go with its call on one of these, and not have made it yet. */
  #touchedBefore = new Set<string>();

  constructor(initial: State) {
    this.#latest = initial;
  }

  onStart({ isTraced }: LiveRun): void {
    if (!isTraced) this.tickMs = SAMPLE_EVERY_MS;
  }

  onCall(call: HeldCall, run: LiveRun): number {
    this.#noteSkipped(call);
    if (call.kind === "output" || call.kind === "batch") return 0;
    const printed = run.log.catchUp({ isStill: true });
    const repeatsToSkip = this.#repeatsToSkipAfter(call, printed);
    const isThinned = repeatsToSkip !== undefined || this.#growsLargeFile(call, run);
    this.thinned ||= isThinned;
    this.#onlyTouchedChanged &&= printed === this.#previous?.printed;
    // What is seen before this call is the work of the one before it.
    if (!isThinned) {
      if (this.#onlyTouchedChanged && this.#latest.size > MANY_FILES) this.#noteTouched(run);
      else this.onEnd(run);
      this.#onlyTouchedChanged = true;
    }
    // These change a second path, or all that is in a folder.
    if (call.kind === "rename" || call.kind === "link") this.#onlyTouchedChanged = false;
    this.#previous = { ...call, printed, at: run.log.now(), rank: this.#rankOf(call, run) };
    this.#since.touched.add(call.path);
    this.#since.keptBytes &&= call.keepsBytes ?? false;
    return repeatsToSkip ?? 0;
  }

  onObject(uri: string, verb: ObjectVerb, run: LiveRun): void {
    const printed = run.log.catchUp({ isStill: true });
    const held = this.#previous;
    // The work of the last held call comes first, and must not be taken for this one's.
    const files = partOf(run.slot.record(this.#since), (path) => !isObject(path));
    run.readMetricFiles(run.slot.lastListing());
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

  onEnd(run: LiveRun, end?: RunEnd): void {
    if (end) this.#noteSkipped(end);
    this.#take(this.#since, run);
  }

  #rankOf(call: HeldCall, run: LiveRun): number | undefined {
    if (call.process) this.#writers.add(call.process);
    this.#ranks ??= new Ranks(run, this.#writers);
    return this.#ranks.of(call);
  }

  #take(since: Since, run: LiveRun): void {
    const state = run.slot.record(since);
    // Rows that are read now were written after the last held call, and before the next.
    run.readMetricFiles(run.slot.lastListing());
    this.#note(state, run);
  }

  #noteTouched(run: LiveRun): void {
    const touched = new Set([...this.#touchedBefore, ...this.#since.touched]);
    this.#take({ ...this.#since, touched, state: this.#latest }, run);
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
      isWhole: slot.keepsWholeFiles,
      at,
      printed: this.#previous?.printed ?? log.catchUp(),
      background: this.#previous?.background ?? false,
      rank: this.#previous?.rank,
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

  #noteSkipped({ skipped = [] }: Pick<HeldCall, "skipped">): void {
    for (const { keepsBytes, times, ...call } of skipped) {
      this.#count(call, times);
      this.#since.touched.add(call.path);
      this.#since.keptBytes &&= keepsBytes;
    }
  }

  /** Calls of one sort are the writes of one file, or of the files whose names differ only in their digits. */
  #count({ kind, path }: Pick<HeldCall, "kind" | "path">, times: number): number {
    const sort = `${kind} ${patternOf(path)}`;
    const count = (this.#repeats.get(sort) ?? 0) + times;
    this.#repeats.set(sort, count);
    return count;
  }

  /** Nothing, unless this call is itself a repeat that gets no state. */
  #repeatsToSkipAfter(call: HeldCall, printed: number): number | undefined {
    if (printed !== this.#previous?.printed) this.#repeats.clear();
    const count = this.#count(call, 1);
    const isAmongMany = this.#latest.size > MANY_FILES;
    let next = isAmongMany ? 1 : EVERY_REPEAT;
    while (next < count) next *= isAmongMany ? 4 : 2;
    return count < next && (isAmongMany || count > EVERY_REPEAT) ? next - count - 1 : undefined;
  }

  #growsLargeFile({ kind, path }: HeldCall, { slot }: LiveRun): boolean {
    const copied = sizeOf(this.#latest.get(path));
    if (kind !== "write" || this.#previous?.kind !== "write" || path !== this.#previous.path) return false;
    const listed = copied > EVERY_WRITE_BYTES ? slot.list().get(path) : undefined;
    const size = typeof listed === "object" ? Number(listed.stats.size) : 0;
    return copied > EVERY_WRITE_BYTES && size < 2 * copied;
  }
}
