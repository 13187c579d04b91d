import { join } from "node:path";
import type { Clock } from "../../base/clock.ts";
import { scratchFolder } from "../../hosts/reaper.ts";
import { removeFolder } from "../../hosts/remove-folder.ts";
import { LogStream } from "./log-stream.ts";

/** The streams of the training jobs' log group, for each region. */
export class LogStore {
  readonly #regions = new Map<string, Map<string, LogStream>>();
  readonly #folder = scratchFolder("logs");
  #count = 0;

  /** A line can be read `lagSeconds` after it was printed. */
  constructor(
    private readonly clock: Clock,
    private readonly lagSeconds: number,
    private readonly closing: AbortSignal,
  ) {}

  newStream(region: string, job: string, host: string): LogStream {
    const streams = this.#regions.get(region) ?? new Map<string, LogStream>();
    this.#regions.set(region, streams);
    let second = Math.floor(this.clock.now() / 1000);
    // A restart here can take less than the second that tells two streams apart.
    while (streams.has(`${job}/${host}-${second}`)) second++;
    const file = join(this.#folder, String(++this.#count));
    const stream = new LogStream(`${job}/${host}-${second}`, file, this.clock, (deliver) => this.#afterLag(deliver));
    streams.set(stream.name, stream);
    return stream;
  }

  /** In order of creation. `undefined` until a job has run there: the group does not exist before that. */
  streamsIn(region: string): ReadonlyMap<string, LogStream> | undefined {
    return this.#regions.get(region);
  }

  close(): Promise<void> {
    return removeFolder(this.#folder);
  }

  #afterLag(deliver: () => void): void {
    if (this.lagSeconds === 0) deliver();
    else this.clock.sleep(this.lagSeconds * 1000, this.closing).then(deliver, () => {});
  }
}
