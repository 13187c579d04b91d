import {
  type CloudWatchLogsClient,
  GetLogEventsCommand,
  paginateDescribeLogStreams,
} from "@aws-sdk/client-cloudwatch-logs";
import { hasCode } from "../../base/errors.ts";
import { TRAINING_LOG_GROUP } from "../../model/training-job.ts";
import { LogDecoder } from "../contract/log-escapes.ts";

export interface LogLine {
  at: number;
  host: string;
  /** Each restart gives a host a new stream, and so this is the stream's place among that host's. */
  attempt: number;
  line: string;
}

/** Follows all of a job's log streams. Each `readNew` goes on from where the last one stopped. */
export class JobLogs {
  readonly #tokens = new Map<string, string | undefined>();
  readonly #decoder = new LogDecoder();

  constructor(
    private readonly client: CloudWatchLogsClient,
    private readonly job: string,
    /** A job can print faster than it is read, so reading must end when the wait does. */
    private readonly signal: AbortSignal,
  ) {}

  async readNew(onLine: (line: LogLine) => void): Promise<void> {
    const attempts = new Map<string, number>();
    for (const stream of await this.#streams()) {
      const host = stream.slice(this.job.length + 1).replace(/-\d+$/, "");
      const attempt = (attempts.get(host) ?? 0) + 1;
      attempts.set(host, attempt);
      await this.#readStream(stream, (at, line) => onLine({ at, host, attempt, line }));
    }
  }

  async #streams(): Promise<string[]> {
    const names: string[] = [];
    try {
      const query = { logGroupName: TRAINING_LOG_GROUP, logStreamNamePrefix: `${this.job}/` };
      for await (const page of paginateDescribeLogStreams({ client: this.client }, query)) {
        names.push(...(page.logStreams ?? []).map((stream) => stream.logStreamName as string));
      }
    } catch (error) {
      if (!hasCode(error, "ResourceNotFoundException")) throw error;
    }
    return names;
  }

  async #readStream(logStreamName: string, onEvent: (at: number, line: string) => void): Promise<void> {
    // A page can be empty in mid-stream. Only getting the same token back means the end.
    for (;;) {
      this.signal.throwIfAborted();
      const nextToken = this.#tokens.get(logStreamName);
      const page = await this.client.send(
        new GetLogEventsCommand({ logGroupName: TRAINING_LOG_GROUP, logStreamName, nextToken, startFromHead: true }),
      );
      for (const { timestamp = 0, message = "" } of page.events ?? [])
        for (const line of this.#decoder.linesOf(message)) onEvent(timestamp, line);
      this.#tokens.set(logStreamName, page.nextForwardToken);
      if (page.nextForwardToken === nextToken) return;
    }
  }
}
