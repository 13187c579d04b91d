import { pause } from "../base/clock.ts";
import { decodeJson, encodeJson } from "../base/json.ts";
import { eachFile } from "../storage/folders.ts";
import { listAll, type Storage } from "../storage/storage.ts";
import { type Answer, type Assignment, type Message, type Note, pauseAfter } from "../worker/protocol.ts";
import { WorkerError } from "./result.ts";

/** The driver's side of one attempt's mailbox: see worker/protocol.ts. */
export class Mailbox {
  #turn = -1;

  constructor(
    readonly storage: Storage,
    private readonly worldSize: number,
  ) {}

  async assign(
    assignment: Assignment,
    datasets: Record<string, readonly unknown[]>,
    unsharded: string[] = [],
  ): Promise<void> {
    const shards = assignment.datasets.flatMap((name, index) =>
      this.#ranks().map((rank) => ({ key: `shards/${index}-${rank}.json`, name, rank })),
    );
    await eachFile(shards, ({ key, name, rank }) => {
      const rows = datasets[name] ?? [];
      return this.storage.write(key, encodeJson(unsharded.includes(name) ? rows : shardOf(rows, rank, this.worldSize)));
    });
    await this.storage.write("assignment.json", encodeJson(assignment));
  }

  /** Every rank's next message. `exited` aborts once no more can come, with the error to throw if one is missing. */
  async receive(hangSeconds: number, exited: AbortSignal): Promise<Message[]> {
    const turn = ++this.#turn;
    const messages = new Map<number, Message>();
    const silent = () => this.#ranks().filter((rank) => !messages.has(rank));
    for (const start = Date.now(); ; ) {
      const isLastLook = exited.aborted;
      await eachFile(silent(), async (rank) => {
        const text = await this.storage.read(`up/${rank}-${turn}.json`);
        if (text) messages.set(rank, decodeJson(String(text)));
      });
      const [rank] = silent();
      if (rank === undefined) return this.#ranks().map((each) => messages.get(each) as Message);
      if (isLastLook) throw exited.reason;
      const waited = Date.now() - start;
      if (waited > hangSeconds * 1000) {
        throw new WorkerError({
          name: "WorkerHung",
          message: `Rank ${silent().join(" and ")} sent nothing for ${hangSeconds} s.`,
          rank,
        });
      }
      await pause(pauseAfter(waited, this.storage.uri.startsWith("s3:")), exited);
    }
  }

  answer(answer: Answer): Promise<void> {
    return this.storage.write(`down/${this.#turn}.json`, encodeJson(answer));
  }

  /** Oldest first. */
  async notes(): Promise<Note[]> {
    const notes = await eachFile(await listAll(this.storage, "notes/"), async ({ key }) =>
      decodeJson<Note>(String(await this.storage.read(key))),
    );
    return notes.sort((a, b) => a.at - b.at);
  }

  /** Workers that still wait take this as the order to exit. */
  remove(): Promise<void> {
    return this.storage.deleteFolder("");
  }

  #ranks(): number[] {
    return Array.from({ length: this.worldSize }, (_, rank) => rank);
  }
}

/** Consecutive rows. Shares differ by one row at most, and none is dropped. */
export function shardOf<Row>(rows: readonly Row[], rank: number, worldSize: number): Row[] {
  const boundary = (index: number) => Math.ceil((rows.length * index) / worldSize);
  return rows.slice(boundary(rank), boundary(rank + 1));
}
