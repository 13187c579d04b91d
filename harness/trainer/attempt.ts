import { InputError } from "../base/errors.ts";
import { mask, maskDeep } from "../base/secrets.ts";
import type { Report } from "../checkpoints/reports.ts";
import { unusableScore } from "../checkpoints/retention.ts";
import type { RunLog } from "../checkpoints/run-log.ts";
import type { HistoryWriter } from "../history/history-file.ts";
import type { WorkerFault } from "../model/faults.ts";
import type { SourceCode } from "../storage/source-code.ts";
import type { Storage } from "../storage/storage.ts";
import type { Message } from "../worker/protocol.ts";
import type { Checkpoint, TrainingMetrics } from "./callbacks.ts";
import { Mailbox } from "./mailbox.ts";
import type { RunSpec, UnstoredOptions } from "./options.ts";
import { checkpointsOf, WorkerError } from "./result.ts";
import { mergeSavedFiles } from "./saved-files.ts";
import type { RunWorkers } from "./workers.ts";

/** A failure may quote a line of any length. */
const LONGEST_FAILURE = 2000;

/** What all the attempts of one `fit` share. */
export interface Fit {
  name: string;
  spec: RunSpec;
  log: RunLog<RunSpec>;
  unstored: UnstoredOptions;
  code: SourceCode;
  runWorkers: RunWorkers;
  /** Each attempt makes its mailbox in here. */
  mail: Storage;
  env: Record<string, string>;
  secrets: string[];
  /** The faults yet to fire. One that fires is taken out. */
  armed: WorkerFault[];
  history: HistoryWriter;
  timeoutSeconds: number;
  signal: AbortSignal;
}

type ReportMessage = Extract<Message, { type: "report" }>;

/** One life of the workers, from the newest checkpoint to their end. */
export class Attempt {
  sinceRestore = 0;
  readonly #mailbox: Mailbox;
  #iteration = 0;
  /** A checkpoint that the frequency passed over. It is committed only if it turns out to be the last. */
  #spare?: { report: Report; files: string[] };

  constructor(
    private readonly fit: Fit,
    private readonly attempt: number,
  ) {
    this.#mailbox = new Mailbox(fit.mail.at(fit.log.mailFolder), fit.spec.numWorkers);
  }

  async run(): Promise<void> {
    const { fit, attempt } = this;
    await this.#assign();
    const giveUp = new AbortController();
    const exited = new AbortController();
    const workers = fit
      .runWorkers({
        runName: fit.name,
        count: fit.spec.numWorkers,
        code: fit.code,
        mailbox: this.#mailbox.storage,
        env: fit.env,
        signal: AbortSignal.any([fit.signal, giveUp.signal]),
        onLine: (rank, line) => fit.history.record({ type: "output", attempt, host: hostOf(rank), line }),
      })
      .then(
        (failure = "A worker exited before its loop ended.") =>
          new WorkerError({ name: "WorkerDied", message: mask(failure, fit.secrets).slice(0, LONGEST_FAILURE) }),
        (error) => error,
      )
      .then((reason) => exited.abort(reason));

    try {
      await this.#converse(exited.signal);
      await workers;
    } catch (error) {
      giveUp.abort();
      await workers;
      throw await this.#explain(error);
    } finally {
      await this.#mailbox.remove().catch(() => {});
    }
  }

  async #assign(): Promise<void> {
    const { spec, log, unstored, armed, history } = this.fit;
    const restored = (await log.latest()) ?? (spec.firstCheckpoint && { ...spec.firstCheckpoint, iteration: 0 });
    const files = Object.keys(restored?.files ?? {});
    this.#iteration = restored?.iteration ?? 0;
    const hosts = Array.from({ length: spec.numWorkers }, (_, rank) => hostOf(rank));
    history.record({ type: "attempt-started", attempt: this.attempt, hosts, restoredFiles: files.length });
    history.record({ type: "iteration", attempt: this.attempt, iteration: this.#iteration, sinceRestore: 0 });
    const assignment = {
      worldSize: spec.numWorkers,
      config: spec.config,
      datasets: spec.datasets,
      runUri: log.storage.uri,
      iteration: this.#iteration,
      checkpoint: restored && { folder: restored.folder, files },
      folderSuffix: log.folderSuffix,
      // Any iteration may turn out to be the last.
      uploadEvery: spec.checkpoints.atEnd ? 1 : spec.checkpoints.frequency,
      faults: armed,
    };
    await this.#mailbox.assign(assignment, unstored.datasets, spec.unsharded);
  }

  async #converse(exited: AbortSignal): Promise<void> {
    await this.#mailbox.receive(this.fit.timeoutSeconds, exited);
    for (;;) {
      const messages = await this.#receive(exited);
      const types = messages.map(({ type }) => type);
      if (new Set(types).size > 1) {
        throw new InputError(
          `After iteration ${this.#iteration} the ranks did different things (${types.join(", ")}). Every rank must call report equally often.`,
        );
      }
      if (types[0] === "done") return this.#spare && this.#commit(this.#spare.report, this.#spare.files);
      if (types[0] === "report") await this.#onReports(messages as ReportMessage[], exited);
      await this.#mailbox.answer({
        texts: messages.flatMap((message) => (message.type === "gather" ? message.text : [])),
      });
    }
  }

  #receive(exited: AbortSignal): Promise<Message[]> {
    return this.#mailbox.receive(this.fit.spec.hangSeconds ?? this.fit.timeoutSeconds, exited);
  }

  /** The files that the ranks uploaded with these reports, or nothing if none did. */
  async #filesOf(messages: ReportMessage[], exited: AbortSignal): Promise<string[] | undefined> {
    const byRank = messages.map(({ uploaded }) => uploaded);
    const files = await mergeSavedFiles(byRank, async (digestsOf) => {
      await this.#mailbox.answer({ digestsOf });
      return (await this.#receive(exited)).map((message) => (message.type === "digests" ? message.digests : []));
    });
    return files.length > 0 ? files : undefined;
  }

  async #onReports(messages: ReportMessage[], exited: AbortSignal): Promise<void> {
    const { attempt, fit } = this;
    const iteration = this.#iteration + 1;
    const byRank = maskDeep<Record<string, unknown>[]>(
      messages.map(({ metrics }) => metrics),
      fit.secrets,
    );
    const metrics: TrainingMetrics = {
      ...byRank[0],
      trainingIteration: iteration,
      iterationsSinceRestore: this.sinceRestore + 1,
    };
    requireUsableScore(metrics, fit.spec.checkpoints);
    const files = await this.#filesOf(messages, exited);
    for (const callback of fit.unstored.callbacks) await callback.onReport?.(structuredClone(metrics), byRank);

    const isDue = iteration % fit.spec.checkpoints.frequency === 0;
    await this.#commit({ iteration, metrics }, isDue ? files : undefined, () => {
      this.#iteration = iteration;
      this.sinceRestore++;
      fit.history.record({ type: "iteration", attempt, iteration, sinceRestore: this.sinceRestore });
      for (const [rank, own] of byRank.entries()) {
        const numbers = Object.entries(own).filter((entry): entry is [string, number] => typeof entry[1] === "number");
        fit.history.record({
          type: "step",
          attempt,
          host: hostOf(rank),
          step: iteration,
          metrics: Object.fromEntries(numbers),
        });
      }
    });
    if (this.#spare) await fit.log.discard(fit.log.folderFor(this.#spare.report.iteration));
    this.#spare = files && !isDue ? { report: { iteration, metrics }, files } : undefined;
  }

  async #commit(report: Report, files: string[] | undefined, onCommitted?: () => void): Promise<void> {
    const { log, spec, history, unstored } = this.fit;
    const dropped = await log.commit(report, files, spec.checkpoints);
    onCommitted?.();
    if (!files) return;
    history.record({ type: "checkpoint", attempt: this.attempt, iteration: report.iteration, change: "committed" });
    for (const { iteration } of dropped)
      history.record({ type: "checkpoint", attempt: this.attempt, iteration, change: "deleted" });
    for (const callback of unstored.callbacks) await callback.onCheckpoint?.(checkpointsOf(log).at(-1) as Checkpoint);
  }

  /** Records the faults that fired, and prefers a worker's own exception to the bare fact that it died. */
  async #explain(error: unknown): Promise<unknown> {
    const { armed, history } = this.fit;
    const notes = await this.#mailbox.notes().catch(() => []);
    const given = [...armed];
    for (const note of notes) {
      const fault = note.type === "fault" && given[note.index];
      if (!fault) continue;
      armed.splice(armed.indexOf(fault), 1);
      history.record({
        type: "fault-fired",
        attempt: this.attempt,
        fault,
        step: fault.atIteration,
        at: Math.min(note.at, Date.now()),
      });
    }
    const raised = notes.find((note) => note.type === "error");
    return raised?.type === "error" && error instanceof WorkerError ? new WorkerError(raised) : error;
  }
}

function requireUsableScore(metrics: TrainingMetrics, retention: RunSpec["checkpoints"]): void {
  const score = unusableScore(metrics, retention);
  if (score === undefined) return;
  throw new InputError(
    `checkpoints.bestBy needs the number "${retention.bestBy?.metric}", but in iteration ${metrics.trainingIteration} rank 0 reported ${JSON.stringify(score).slice(0, 80)}. Report one number, such as float(score).`,
  );
}

const hostOf = (rank: number) => `rank-${rank}`;
