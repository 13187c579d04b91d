import { z } from "zod";
import { TRAINING_LOG_GROUP } from "../job/training-job.ts";
import { ApiError } from "./api-error.ts";
import { integer, oneOf, parseRequest, text } from "./constraints.ts";
import type { Operations } from "./json-service.ts";
import type { LogStore, LogStream } from "./log-store.ts";

const PAGE_BYTES = 2 ** 20;
const EVENT_OVERHEAD_BYTES = 26;
const BAD_PARAMETER = "InvalidParameterException";

const timeRange = {
  startTime: z.number().default(0),
  endTime: z.number().default(Infinity),
  limit: integer(1, 10_000).default(10_000),
};
const inGroup = z.object({ logGroupName: text(1, 512) });

const describeStreams = inGroup.extend({
  logStreamNamePrefix: text(1, 512).optional(),
  orderBy: oneOf("LogStreamName", "LastEventTime").default("LogStreamName"),
  descending: z.boolean().default(false),
  limit: integer(1, 50).default(50),
  nextToken: text(1, 20, "\\d+").default("0"),
});

const getEvents = inGroup.extend({
  ...timeRange,
  logStreamName: text(1, 512),
  startFromHead: z.boolean().default(false),
  nextToken: text(1, 30, "[fb]/\\d+").optional(),
});

const filterEvents = inGroup.extend({
  ...timeRange,
  logStreamNames: z.array(z.string()).optional(),
  logStreamNamePrefix: z.string().default(""),
  filterPattern: text(0, 1024, '(\\s*("[^"]*"|\\w+\\b))*\\s*').default(""),
  nextToken: text(1, 20, "\\d+").default("0"),
});

/** The reading side of CloudWatch Logs. */
export function logsOperations(store: LogStore): Operations {
  const streamsOf = (group: string, region: string) => {
    const streams = group === TRAINING_LOG_GROUP && store.streamsIn(region);
    if (!streams) throw new ApiError("ResourceNotFoundException", "The specified log group does not exist.");
    return streams;
  };

  return {
    DescribeLogStreams(body, region) {
      const query = parseRequest(describeStreams, body, BAD_PARAMETER);
      const byTime = query.orderBy === "LastEventTime";
      if (byTime && query.logStreamNamePrefix)
        throw new ApiError(BAD_PARAMETER, "Cannot order by LastEventTime with a logStreamNamePrefix.");
      const streams = [...streamsOf(query.logGroupName, region).values()]
        .filter(({ name }) => name.startsWith(query.logStreamNamePrefix ?? ""))
        .sort((a, b) => (byTime ? lastTime(a) - lastTime(b) : a.name < b.name ? -1 : 1));
      if (query.descending) streams.reverse();
      const [start, end] = [Number(query.nextToken), Number(query.nextToken) + query.limit];
      return {
        logStreams: streams.slice(start, end).map(summarise),
        nextToken: end < streams.length ? String(end) : undefined,
      };
    },

    GetLogEvents(body, region) {
      const query = parseRequest(getEvents, body, BAD_PARAMETER);
      const events = streamsOf(query.logGroupName, region).get(query.logStreamName)?.events;
      if (!events) throw new ApiError("ResourceNotFoundException", "The specified log stream does not exist.");
      const forward = query.nextToken ? query.nextToken.startsWith("f") : query.startFromHead;
      const from = query.nextToken ? Number(query.nextToken.slice(2)) : forward ? 0 : events.length;
      const nearby = forward
        ? events.slice(from, from + query.limit)
        : events.slice(Math.max(0, from - query.limit), from).reverse();
      const page = fitInPage(nearby);
      const [start, end] = forward ? [from, from + page.length] : [from - page.length, from];
      return {
        events: events
          .slice(start, end)
          .filter((event) => isWithin(event, query))
          .map((event) => ({ ...event, ingestionTime: event.timestamp })),
        nextForwardToken: `f/${end}`,
        nextBackwardToken: `b/${start}`,
      };
    },

    FilterLogEvents(body, region) {
      const query = parseRequest(filterEvents, body, BAD_PARAMETER);
      const terms = [...query.filterPattern.matchAll(/"([^"]*)"|\w+/g)].map(([word, phrase]) => phrase ?? word);
      const matches = [...streamsOf(query.logGroupName, region).values()]
        .filter(
          ({ name }) => name.startsWith(query.logStreamNamePrefix) && (query.logStreamNames?.includes(name) ?? true),
        )
        .flatMap(({ name, events }) =>
          events.map((event, index) => ({
            ...event,
            logStreamName: name,
            eventId: `${name}/${index}`,
            ingestionTime: event.timestamp,
          })),
        )
        .filter((event) => isWithin(event, query) && terms.every((term) => event.message.includes(term)))
        .sort((a, b) => a.timestamp - b.timestamp);
      const start = Number(query.nextToken);
      const events = fitInPage(matches.slice(start, start + query.limit));
      return { events, nextToken: start + events.length < matches.length ? String(start + events.length) : undefined };
    },
  };
}

const lastTime = ({ events, created }: LogStream) => events.at(-1)?.timestamp ?? created;

const isWithin = ({ timestamp }: { timestamp: number }, range: { startTime: number; endTime: number }) =>
  timestamp >= range.startTime && timestamp < range.endTime;

function summarise({ name, created, events }: LogStream) {
  return {
    logStreamName: name,
    creationTime: created,
    firstEventTimestamp: events[0]?.timestamp,
    lastEventTimestamp: events.at(-1)?.timestamp,
  };
}

function fitInPage<Event extends { message: string }>(events: Event[]): Event[] {
  let bytes = 0;
  const firstLeftOut = events.findIndex(({ message }, index) => {
    bytes += Buffer.byteLength(message) + EVENT_OVERHEAD_BYTES;
    return bytes > PAGE_BYTES && index > 0;
  });
  return firstLeftOut < 0 ? events : events.slice(0, firstLeftOut);
}
