import type { IncomingMessage, ServerResponse } from "node:http";
import { type Markup, markup } from "../../base/markup.ts";
import { invalidArgument, S3Error } from "./s3-error.ts";

export type Headers = Record<string, string>;

export interface Address {
  bucket: string;
  key: string;
}

/** One request of the program's, in path style. The bucket or the key may be empty. */
export interface Call extends Address {
  request: IncomingMessage;
  response: ServerResponse;
  query: URLSearchParams;
  /** With those that a presigned URL carries in its query. */
  headers: Headers;
  isSigned: boolean;
  /** It accepts the charges of a Requester Pays bucket. */
  isPaying: boolean;
  /** Fires when the program has hung up. */
  signal: AbortSignal;
}

export const uriOf = ({ bucket, key }: Address): string => `s3://${bucket}/${key}`;

/** S3 sorts by UTF-8 bytes, and JavaScript by UTF-16 units. */
export const inS3Order = (one: string, other: string): number => Buffer.compare(Buffer.from(one), Buffer.from(other));

/** Reads `/bucket/key?query`. `URL` would not do: it drops the `.` and `..` that a key may hold. */
export function parseTarget(target: string): Address & { query: URLSearchParams } {
  const [, path = "", query = ""] = /^\/?([^?]*)\??(.*)$/s.exec(target) ?? [];
  try {
    const [bucket = "", ...segments] = decodeURIComponent(path).split("/");
    return { bucket, key: segments.join("/"), query: new URLSearchParams(query) };
  } catch {
    throw new S3Error(400, "InvalidURI", "The URI is not percent-encoded UTF-8.");
  }
}

export function parseCall(target: string, request: IncomingMessage, response: ServerResponse): Call {
  const { bucket, key, query } = parseTarget(target);
  const inQuery = [...query].filter(([name]) => /^x-amz-/i.test(name));
  const pairs = [...inQuery, ...Object.entries(request.headers)];
  const headers: Headers = Object.fromEntries(pairs.map(([name, value]) => [name.toLowerCase(), String(value)]));
  const isSigned = Boolean(headers.authorization || headers["x-amz-signature"] || query.has("Signature"));
  const isPaying = headers["x-amz-request-payer"] === "requester";
  const hangUp = new AbortController();
  response.once("close", () => response.writableFinished || hangUp.abort());
  return { request, response, bucket, key, query, headers, isSigned, isPaying, signal: hangUp.signal };
}

export function countIn({ query }: Call, name: string, otherwise: number): number {
  const text = query.get(name);
  if (text === null) return otherwise;
  if (!/^\d+$/.test(text)) throw invalidArgument(`${name} must be a whole number.`);
  return Number(text);
}

export function pickHeaders(headers: Headers, names: RegExp): Headers {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => names.test(name)));
}

export function replyEmpty({ response }: Call, status = 200, headers: Headers = {}): void {
  response.writeHead(status, status === 204 ? headers : { ...headers, "content-length": "0" }).end();
}

export function sendXml(response: ServerResponse, status: number, document: Markup): void {
  const body = Buffer.from(`<?xml version="1.0" encoding="UTF-8"?>\n${document.text}`);
  response.writeHead(status, { "content-type": "application/xml", "content-length": body.length }).end(body);
}

/** An XML element, or nothing if it has no value. */
export function element(name: string, value: string | number | Markup[] | undefined): Markup {
  return value === undefined ? markup`` : markup`<${name}>${value}</${name}>`;
}

/** S3 keeps whole seconds, so two objects of one second cannot be put in order by their times. */
export function timeElement(name: string, time: Date | undefined): Markup {
  return element(name, time && new Date(Math.floor(time.getTime() / 1000) * 1000).toISOString());
}

export function replyXml({ response }: Call, root: string, children: Markup[]): void {
  sendXml(response, 200, markup`<${root} xmlns="http://s3.amazonaws.com/doc/2006-03-01/">${children}</${root}>`);
}

export function replyError(response: ServerResponse, { status, code, message }: S3Error): void {
  if (response.headersSent) return void response.destroy();
  // The reply to a HEAD has no body to say it in.
  response.setHeader("x-amz-error-code", code.replace(/[^ -~]/g, "?"));
  response.setHeader("x-amz-error-message", message.replace(/[^ -~]/g, "?"));
  if (status === 304) return void response.writeHead(304).end();
  sendXml(response, status, element("Error", [element("Code", code), element("Message", message)]));
}
