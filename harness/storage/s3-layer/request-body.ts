import type { z } from "zod";
import type { Call, Headers } from "./call.ts";
import { S3Error } from "./s3-error.ts";

const LONGEST_LINE = 16 * 1024;
const LARGEST_XML = 16 * 1024 * 1024;

const incomplete = () => new S3Error(400, "IncompleteBody", "The body is not whole, well-formed aws-chunked data.");
const malformedXml = () => new S3Error(400, "MalformedXML", "The XML is not well-formed, or not what this call takes.");

/** Takes the framing off: each chunk follows a line with its size, and the trailers follow an empty chunk. */
async function* decodeAwsChunked(source: AsyncIterable<Buffer>, trailers: Headers): AsyncGenerator<Buffer> {
  let line = "";
  let bytesDue = 0;
  let hasEnded = false;
  for await (let rest of source) {
    while (rest.length > 0) {
      if (bytesDue > 0) {
        const data = rest.subarray(0, bytesDue);
        bytesDue -= data.length;
        rest = rest.subarray(data.length);
        yield data;
        continue;
      }
      const lineEnd = rest.indexOf("\n") + 1 || rest.length;
      line += rest.toString("latin1", 0, lineEnd);
      rest = rest.subarray(lineEnd);
      if (line.length > LONGEST_LINE) throw incomplete();
      if (!line.endsWith("\n")) break;
      const text = line.trim();
      line = "";
      if (!text) continue;
      if (hasEnded) {
        const [name = "", value = ""] = text.split(":");
        trailers[name.toLowerCase()] = value.trim();
        continue;
      }
      if (!/^[0-9a-f]+(;|$)/i.test(text)) throw incomplete();
      bytesDue = Number.parseInt(text, 16);
      hasEnded = bytesDue === 0;
    }
  }
  if (!hasEnded) throw incomplete();
}

/** The bytes that the program meant to send. Once they are read, any trailers are among the call's headers. */
export function bodyOf({ request, headers }: Call): AsyncIterable<Buffer> {
  // The connection must outlive a bad body, to carry the error.
  const raw = request.iterator({ destroyOnReturn: false });
  const isFramed =
    headers["x-amz-content-sha256"]?.startsWith("STREAMING-") || headers["content-encoding"]?.includes("aws-chunked");
  return isFramed ? decodeAwsChunked(raw, headers) : raw;
}

/** The body as XML, in which every `repeated` element is read as a list. */
export async function xmlBodyOf<Shape>(call: Call, repeated: string, schema: z.ZodType<Shape>): Promise<Shape> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of bodyOf(call)) {
    size += chunk.length;
    if (size > LARGEST_XML) throw malformedXml();
    chunks.push(chunk);
  }
  const { XMLParser } = await import("fast-xml-parser");
  const parser = new XMLParser({
    // A key such as " 007" is text, to the letter.
    parseTagValue: false,
    trimValues: false,
    // Without this, numeric character references stay undecoded.
    htmlEntities: true,
    removeNSPrefix: true,
    isArray: (name) => name === repeated,
  });
  try {
    return schema.parse(parser.parse(Buffer.concat(chunks).toString(), true));
  } catch {
    throw malformedXml();
  }
}
