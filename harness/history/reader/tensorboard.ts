import { createRequire } from "node:module";
import type * as Protobuf from "protobufjs";
import type { MetricRows } from "./metric-rows.ts";

/** The fields of TensorFlow's `Event` that hold scalars. */
const SCHEMA = `
  syntax = "proto3";
  message Tensor {
    int32 dtype = 1; bytes content = 4; repeated float floats = 5; repeated double doubles = 6;
    repeated int32 ints = 7; repeated int64 longs = 10;
  }
  message Value { string tag = 1; oneof value { float simple = 2; Tensor tensor = 8; } }
  message Summary { repeated Value values = 1; }
  message Event { double seconds = 1; int64 step = 2; Summary summary = 5; }`;

let parsedEvent: Protobuf.Type | undefined;

/** The library is slow to load, and most programs write no such file. */
function eventType(): Protobuf.Type {
  const protobuf = (): typeof Protobuf => createRequire(import.meta.url)("protobufjs");
  parsedEvent ??= protobuf().parse(SCHEMA).root.lookupType("Event");
  return parsedEvent;
}

interface Tensor {
  dtype?: number;
  content?: Buffer;
  floats?: number[];
  doubles?: number[];
  ints?: number[];
  longs?: number[];
}

interface Event {
  seconds?: number;
  step?: number;
  summary?: { values?: { tag?: string; simple?: number; tensor?: Tensor }[] };
}

// A record is its length, a checksum, the event and another checksum.
const HEADER_BYTES = 12;
const FOOTER_BYTES = 4;
const FLOAT = 1;
const DOUBLE = 2;

/** Every event file begins with a record that names its version. */
export const isTensorBoard = (head: Buffer): boolean => head.subarray(HEADER_BYTES, 64).includes("brain.Event:");

/** A row for each scalar. */
export function readTensorBoard(bytes: Buffer): MetricRows {
  const faults: string[] = [];
  const rows = [...eventsIn(bytes, faults)].flatMap(({ seconds = 0, step = 0, summary }) =>
    (summary?.values ?? []).flatMap(({ tag = "", simple, tensor }) => {
      const value = simple ?? (tensor && scalarOf(tensor));
      return value === undefined ? [] : [{ at: seconds * 1000, values: { [tag]: value, step } }];
    }),
  );
  return { rows, faults };
}

function* eventsIn(bytes: Buffer, faults: string[]): Generator<Event> {
  for (let offset = 0; offset + HEADER_BYTES <= bytes.length; ) {
    const start = offset + HEADER_BYTES;
    const end = start + Number(bytes.readBigUInt64LE(offset));
    if (end + FOOTER_BYTES > bytes.length) return;
    try {
      yield eventType().toObject(eventType().decode(bytes.subarray(start, end)), { longs: Number });
    } catch {
      // What follows a damaged record cannot be found.
      faults.push(`the record at byte ${offset} is damaged`);
      return;
    }
    offset = end + FOOTER_BYTES;
  }
}

function scalarOf({ dtype, content, floats = [], doubles = [], ints = [], longs = [] }: Tensor): number | undefined {
  if (dtype === FLOAT && content?.length === 4) return content.readFloatLE();
  if (dtype === DOUBLE && content?.length === 8) return content.readDoubleLE();
  const listed = [...floats, ...doubles, ...ints, ...longs];
  return listed.length === 1 ? listed[0] : undefined;
}
