import { z } from "zod";
import { TRAINING_LOG_GROUP } from "../../model/training-job.ts";
import { ApiError } from "./api-error.ts";
import { integer, oneOf, parseRequest, text } from "./constraints.ts";
import type { Operations } from "./json-service.ts";
import type { LogStore } from "./log-store.ts";
import { type LogEvent, type LogStream, PAGE_BYTES } from "./log-stream.ts";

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
  nextToken: text(1, 30, "\\d+/\\d+").default("0/0"),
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
        .sort(byTime ? byLastTime : byName);
      if (query.descending) streams.reverse();
      const start = Number(query.nextToken);
      const end = start + query.limit;
      return {
        logStreams: streams.slice(start, end).map(summarise),
        nextToken: end < streams.length ? String(end) : undefined,
      };
    },

    GetLogEvents(body, region) {
      const query = parseRequest(getEvents, body, BAD_PARAMETER);
      const stream = streamsOf(query.logGroupName, region).get(query.logStreamName);
      if (!stream) throw new ApiError("ResourceNotFoundException", "The specified log stream does not exist.");
      const forward = query.nextToken ? query.nextToken.startsWith("f") : query.startFromHead;
      const edge = forward ? 0 : stream.size;
      const from = query.nextToken ? Number(query.nextToken.slice(2)) : edge;
      const page = forward ? stream.after(from).slice(0, query.limit) : stream.before(from).slice(-query.limit);
      return {
        events: page.filter((event) => isServed(event, query)).map(onTheWire),
        nextForwardToken: `f/${page.at(-1)?.end ?? from}`,
        nextBackwardToken: `b/${page[0]?.start ?? from}`,
      };
    },

    FilterLogEvents(body, region) {
      const query = parseRequest(filterEvents, body, BAD_PARAMETER);
      const streams = [...streamsOf(query.logGroupName, region).values()].filter(
        ({ name }) => name.startsWith(query.logStreamNamePrefix) && (query.logStreamNames?.includes(name) ?? true),
      );
      return filteredPage(streams, query);
    },
  };
}

const byLastTime = (a: LogStream, b: LogStream) => lastTime(a) - lastTime(b);
const byName = (a: LogStream, b: LogStream) => (a.name < b.name ? -1 : 1);

/** Searches stream after stream, a page's worth for each call. As on AWS, a page with no match can carry a token. */
function filteredPage(streams: LogStream[], query: z.output<typeof filterEvents>) {
  const terms = [...query.filterPattern.matchAll(/"([^"]*)"|\w+/g)].map(([word, phrase]) => phrase ?? word);
  let [index = 0, place = 0] = query.nextToken.split("/").map(Number);
  const events = [];
  for (let searched = 0; index < streams.length && searched < PAGE_BYTES && events.length < query.limit; ) {
    const stream = streams[index] as LogStream;
    const page = stream.after(place);
    for (const event of page) {
      if (events.length === query.limit) break;
      searched += event.end - event.start;
      place = event.end;
      if (isServed(event, query) && terms.every((term) => event.message.includes(term)))
        events.push({ ...onTheWire(event), logStreamName: stream.name, eventId: `${stream.name}/${event.start}` });
    }
    if (page.length === 0 || place >= stream.size) {
      index++;
      place = 0;
    }
  }
  return {
    events: events.sort((a, b) => a.timestamp - b.timestamp),
    nextToken: index < streams.length ? `${index}/${place}` : undefined,
  };
}

const onTheWire = ({ timestamp, message }: LogEvent) => ({ timestamp, message, ingestionTime: timestamp });

const lastTime = ({ lastAt, created }: LogStream) => lastAt ?? created;

/** CloudWatch keeps no empty event, so a job's blank lines are lost. */
const isServed = ({ timestamp, message }: LogEvent, range: { startTime: number; endTime: number }) =>
  message !== "" && timestamp >= range.startTime && timestamp < range.endTime;

function summarise({ name, created, firstAt, lastAt }: LogStream) {
  return { logStreamName: name, creationTime: created, firstEventTimestamp: firstAt, lastEventTimestamp: lastAt };
}
