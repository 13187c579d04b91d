import { mkdir, mkdtemp, readFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { digestOfFile } from "../base/digest.ts";
import { encodeJson } from "../base/json.ts";
import { eachFile } from "../storage/folders.ts";
import { openStorage } from "../storage/open-storage.ts";
import { listAll, type Storage } from "../storage/storage.ts";
import { filesUnder } from "../storage/walk.ts";
import { decodeGathered, encodeGathered } from "./gathered.ts";
import { HANDOVER_VARIABLE, MASKED_VARIABLE, receiveVariables } from "./handover.ts";
import { type Answer, type Assignment, type Message, type Note, pauseAfter, type SavedFile } from "./protocol.ts";

/** What a Node train loop is given: `export default async function (worker) { … }`. */
export interface Worker {
  readonly rank: number;
  readonly worldSize: number;
  // biome-ignore lint/suspicious/noExplicitAny: the loop knows the shape of its own config
  readonly config: any;
  /** Ends an iteration. Returns once every rank has called it, the callbacks have run and the checkpoint is committed. */
  report(metrics: Record<string, unknown>, checkpointFolder?: string): Promise<void>;
  /** A local copy of the checkpoint that this attempt restores, or nothing on a fresh start. */
  getCheckpoint(): Promise<string | undefined>;
  /** This rank's share of a dataset's rows. */
  getDatasetShard<Row = Record<string, unknown>>(name: string): Promise<Row[]>;
  /** Every rank's value, in order of rank. All ranks must call it. */
  allGather<Value>(value: Value): Promise<Value[]>;
}

class InjectedFault extends Error {
  override name = "InjectedFault";
}

/** The variables of the worker's process say where S3 is. */
const storageAt = (uri: string) =>
  openStorage(uri, async () => {
    const { s3Client } = await import("../storage/s3-client.ts");
    return s3Client();
  });

export class ConnectedWorker implements Worker {
  readonly rank = Number(process.env.RANK ?? Number(process.env.SM_CURRENT_HOST?.replace("algo-", "")) - 1);
  readonly #mailbox: Storage;
  readonly #secrets: string[] = JSON.parse(process.env[MASKED_VARIABLE] ?? "[]");
  readonly #struck = new Set<number>();
  /** Two reports at once would write to one checkpoint. */
  readonly #oneAtATime = pLimit(1);
  #assignment!: Assignment;
  #run!: Storage;
  #iteration = 0;
  #turn = 0;

  static async open(): Promise<ConnectedWorker> {
    const handover = process.env[HANDOVER_VARIABLE];
    if (handover) Object.assign(process.env, await receiveVariables(await storageAt(handover)));
    return new ConnectedWorker(await storageAt(process.env.SPOTCHECK_MAILBOX ?? ""));
  }

  private constructor(mailbox: Storage) {
    this.#mailbox = mailbox;
  }

  get worldSize(): number {
    return this.#assignment.worldSize;
  }

  get config(): unknown {
    return this.#assignment.config;
  }

  async run(loadLoop: () => Promise<(worker: Worker) => unknown>): Promise<number> {
    try {
      this.#assignment = await this.#await("assignment.json");
      this.#run = await storageAt(this.#assignment.runUri);
      this.#iteration = this.#assignment.iteration;
      await this.#send({ type: "ready" });
      const loop = await loadLoop();
      await loop(this);
      await this.#send({ type: "done" });
      return 0;
    } catch (thrown) {
      const { name, message, stack = "" } = thrown instanceof Error ? thrown : new Error(String(thrown));
      const hide = (text: string) => this.#secrets.reduce((masked, secret) => masked.replaceAll(secret, "***"), text);
      await this.#note(`error-${this.rank}`, {
        type: "error",
        at: Date.now(),
        rank: this.rank,
        name,
        message: hide(message),
        trace: hide(stack),
      });
      console.error(hide(stack));
      return 1;
    }
  }

  report = (metrics: Record<string, unknown>, checkpointFolder?: string): Promise<void> =>
    this.#oneAtATime(() => this.#report(metrics, checkpointFolder));

  async #report(metrics: Record<string, unknown>, checkpointFolder?: string): Promise<void> {
    const iteration = this.#iteration + 1;
    await this.#strike(iteration, false);
    const isWanted = checkpointFolder !== undefined && iteration % this.#assignment.uploadEvery === 0;
    const uploaded = isWanted ? await this.#upload(checkpointFolder, iteration) : [];
    // Counted only now, since a loop may catch a failed upload and go on, and the driver never hears of that one.
    this.#iteration = iteration;
    const { digestsOf } = await this.#ask({ type: "report", metrics, uploaded });
    if (!digestsOf) return;
    const own = new Set(uploaded.map(({ name }) => name));
    const digests = await eachFile(digestsOf, async (name) =>
      own.has(name) ? digestOfFile(join(checkpointFolder ?? "", name)) : null,
    );
    await this.#ask({ type: "digests", digests });
  }

  getCheckpoint = async (): Promise<string | undefined> => {
    const { checkpoint } = this.#assignment;
    if (!checkpoint) return undefined;
    const copy = await mkdtemp(join(tmpdir(), "checkpoint-"));
    const folder = this.#run.at(checkpoint.folder);
    const stored = new Map((await listAll(folder)).map((object) => [object.key, object]));
    for (const name of checkpoint.files) {
      if (name.split("/").includes("..")) throw new Error(`The checkpoint file ${name} points outside its folder.`);
      const object = stored.get(name);
      if (!object) throw new Error(`The checkpoint file ${folder.uri}/${name} is gone.`);
      await mkdir(dirname(join(copy, name)), { recursive: true });
      await folder.download(object, join(copy, name));
    }
    return copy;
  };

  getDatasetShard = async <Row>(name: string): Promise<Row[]> => {
    const { datasets } = this.#assignment;
    if (!datasets.includes(name))
      throw new Error(`There is no dataset "${name}". The trainer has: ${datasets.join(", ") || "none"}.`);
    return this.#await(`shards/${datasets.indexOf(name)}-${this.rank}.json`);
  };

  allGather = async <Value>(value: Value): Promise<Value[]> => {
    const message = { type: "gather", text: encodeGathered(value) } as const;
    const { texts = [] } = await this.#oneAtATime(() => this.#ask(message));
    return texts.map((text) => decodeGathered<Value>(text));
  };

  async #upload(folder: string, iteration: number): Promise<SavedFile[]> {
    const found = await filesUnder(folder, { mustExist: true });
    const files = found.map(({ key, stats }) => ({ name: key, size: Number(stats.size) }));
    if (files.length === 0) throw new Error(`The checkpoint folder ${folder} holds no file.`);
    const destination = `checkpoint_${String(iteration).padStart(6, "0")}${this.#assignment.folderSuffix}`;
    for (const [index, { name }] of files.entries()) {
      const file = join(folder, name);
      const key = `${destination}/${name}`;
      if (index === files.length >> 1) {
        await this.#strike(iteration, true, () =>
          readFile(file).then((bytes) => this.#run.write(key, bytes.subarray(0, bytes.length >> 1))),
        );
      }
      await this.#run.upload(file, key);
    }
    return files;
  }

  async #strike(iteration: number, midSave: boolean, tear?: () => Promise<void>): Promise<void> {
    const { faults } = this.#assignment;
    const index = faults.findIndex(
      (fault, place) =>
        (fault.rank ?? 0) === this.rank &&
        fault.atIteration === iteration &&
        Boolean(fault.midSave) === midSave &&
        !this.#struck.has(place),
    );
    if (index < 0) return;
    this.#struck.add(index);
    await tear?.();
    await this.#note(`fault-${index}`, { type: "fault", at: Date.now(), index });
    if (faults[index]?.kind === "worker-kill") process.kill(process.pid, "SIGKILL");
    while (faults[index]?.kind !== "worker-throw") await sleep(60_000);
    throw new InjectedFault(`injected at iteration ${iteration}`);
  }

  async #ask(message: Message): Promise<Answer> {
    return this.#await(`down/${await this.#send(message)}.json`);
  }

  async #send(message: Message): Promise<number> {
    const text = encodeJson(message);
    const turn = this.#turn++;
    await this.#mailbox.write(`up/${this.rank}-${turn}.json`, text);
    return turn;
  }

  #note(name: string, note: Note): Promise<void> {
    return this.#mailbox.write(`notes/${name}.json`, encodeJson(note));
  }

  async #await<T>(key: string): Promise<T> {
    const start = Date.now();
    const isRemote = this.#mailbox.uri.startsWith("s3://");
    for (let looks = 1; ; looks++) {
      const bytes = await this.#mailbox.read(key);
      if (bytes !== undefined) return JSON.parse(bytes.toString(), (_key, inner) => this.#revive(inner));
      // The driver removes the mailbox when it gives an attempt up.
      if (looks % 20 === 0 && (await this.#mailbox.read("assignment.json")) === undefined) process.exit(1);
      await sleep(pauseAfter(Date.now() - start, isRemote));
    }
  }

  #revive(value: { $float?: unknown; $secret?: unknown; json?: unknown } | null): unknown {
    if (typeof value?.$float === "string") return Number(value.$float);
    if (typeof value?.$secret !== "string") return value;
    const secret = process.env[value.$secret] ?? "";
    if (secret) this.#secrets.push(secret);
    return value.json ? JSON.parse(secret) : secret;
  }
}
