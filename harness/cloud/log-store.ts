import type { Clock } from "../settings/clock.ts";

export interface LogStream {
  name: string;
  created: number;
  events: { timestamp: number; message: string }[];
}

/** The streams of the training jobs' log group, for each region. */
export class LogStore {
  readonly #regions = new Map<string, Map<string, LogStream>>();

  constructor(private readonly clock: Clock) {}

  /** Returns the function that appends a line. */
  newStream(region: string, job: string, host: string): (line: string) => void {
    const streams = this.#regions.get(region) ?? new Map<string, LogStream>();
    this.#regions.set(region, streams);
    const created = this.clock.now();
    let second = Math.floor(created / 1000);
    // A restart here can take less than the second that tells two streams apart.
    while (streams.has(`${job}/${host}-${second}`)) second++;
    const stream: LogStream = { name: `${job}/${host}-${second}`, created, events: [] };
    streams.set(stream.name, stream);
    return (message) => void stream.events.push({ timestamp: this.clock.now(), message });
  }

  /** `undefined` until a job has run there: the group does not exist before that. */
  streamsIn(region: string): ReadonlyMap<string, LogStream> | undefined {
    return this.#regions.get(region);
  }
}
