import type { HistoryEvent } from "../../history/events.ts";
import { LogDecoder } from "../contract/log-escapes.ts";
import type { JobRecord } from "./job-record.ts";
import type { LogStore } from "./log-store.ts";
import type { LogStream } from "./log-stream.ts";

/** All that the cloud saw of a job. Reading it so is no call, and fires no rule of the scenario. */
export function* eventsOfJob(job: JobRecord, logs: LogStore): Generator<HistoryEvent> {
  for (const { Status, StatusMessage, StartTime } of job.description().SecondaryStatusTransitions)
    yield { type: "status", at: StartTime * 1000, status: Status, message: StatusMessage };
  yield* job.hostEvents;

  const decoder = new LogDecoder();
  const attempts = new Map<string, number>();
  for (const [name, stream] of logs.streamsIn(job.region) ?? []) {
    if (!name.startsWith(`${job.name}/`)) continue;
    const host = name.slice(job.name.length + 1).replace(/-\d+$/, "");
    const attempt = (attempts.get(host) ?? 0) + 1;
    attempts.set(host, attempt);
    stream.deliver();
    for (const { timestamp, message } of allOf(stream))
      for (const line of decoder.linesOf(message)) yield { type: "output", at: timestamp, attempt, host, line };
  }
}

function* allOf(stream: LogStream) {
  for (let page = stream.after(0); page.length > 0; page = stream.after(page.at(-1)?.end ?? Infinity)) yield* page;
}
