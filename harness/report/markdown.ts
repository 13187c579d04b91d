import { stripVTControlCharacters } from "node:util";
import type { BlockContent, ListItem, PhrasingContent } from "mdast";
import { toMarkdown } from "mdast-util-to-markdown";
import { asText } from "../base/wording.ts";
import { abridged, type Entry, type Outcome, type Overview, worstFirst } from "./overview.ts";
import { fromHere, linkTo } from "./paths.ts";

export interface MarkdownOptions {
  /** The entries that would not fit are counted instead. */
  mostBytes: number;
  /** The folder that links start from. Without one, the paths of pages are only named. */
  folder?: string;
  /** The CI run, whose artifacts hold the pages. */
  runUrl?: string;
}

const MARKS: Record<Outcome, string> = { fail: "❌", error: "❌", inconclusive: "⚠️", skipped: "⏭️", pass: "✅" };
const LONGEST_LINE = 600;
const LONGEST_DETAILS = 3000;
const MOST_NOTES = 10;
const MOST_PAGES = 5;
/** For the line that counts what was left out. */
const CLOSING_BYTES = 200;

export function markdownOf(overview: Overview, options: MarkdownOptions): string {
  const { command, outcome, headline, subject, notes = [], page } = overview;
  const { mostBytes, folder, runUrl } = options;
  const opening = written([
    { type: "heading", depth: 2, children: [text(`spotcheck ${command}: ${outcome.toUpperCase()} ${MARKS[outcome]}`)] },
    paragraph(...prose(headline)),
    ...(subject ? [codeBlock(subject)] : []),
  ]);
  const artifacts: PhrasingContent[] = runUrl
    ? [text(", in the artifacts of "), { type: "link", url: runUrl, children: [text("this run")] }]
    : [];
  const closing = written([
    ...notes.slice(0, MOST_NOTES).map((note) => paragraph(text("Note: "), ...prose(note))),
    ...(notes.length > MOST_NOTES ? [paragraph(text(`The report has ${notes.length - MOST_NOTES} more notes.`))] : []),
    ...(page ? [paragraph(text("Report: "), pageLink(page, folder), ...artifacts)] : []),
  ]);

  const entries = worstFirst(overview.entries);
  const itemOf = (entry: Entry) => written([{ type: "list", children: [listItem(entry, folder)] }]);
  let room = mostBytes - Buffer.byteLength(opening + closing) - CLOSING_BYTES;
  if (room < 0) return opening;
  const takes = (bytes: number) => {
    if (bytes > room) return false;
    room -= bytes;
    return true;
  };
  // Every verdict and every reason for a skip comes before any one failure's details.
  const brief = entries.map((entry) => itemOf({ ...entry, details: undefined }));
  const firstLeftOut = brief.findIndex((item) => !takes(Buffer.byteLength(item)));
  const items = entries.slice(0, firstLeftOut < 0 ? undefined : firstLeftOut).map((entry, index) => {
    const [short = "", full] = [brief[index], itemOf(entry)];
    return takes(Buffer.byteLength(full) - Buffer.byteLength(short)) ? full : short;
  });
  const leftOut = entries.length - items.length;
  const rest = leftOut > 0 ? `${leftOut} more did not fit here. The report has them all.\n` : "";
  return [opening, items.join(""), rest, closing].filter(Boolean).join("\n");
}

function listItem({ name, outcome, remark, details, pages = [] }: Entry, folder?: string): ListItem {
  const line = paragraph(
    text(`${MARKS[outcome]} `),
    { type: "strong", children: [text(outcome.toUpperCase())] },
    text(" "),
    code(name),
    ...(remark ? [text(": "), ...prose(remark)] : []),
    ...pages.slice(0, MOST_PAGES).flatMap((page) => [text(" · "), pageLink(page, folder)]),
  );
  return { type: "listItem", spread: false, children: details ? [line, codeBlock(details)] : [line] };
}

function pageLink(page: string, folder?: string): PhrasingContent {
  const path = code(fromHere(page));
  return folder ? { type: "link", url: linkTo(page, folder), children: [path] } : path;
}

const PLAIN_WORD = /^(?!.*(www\.|gh-\d))[("]?[\p{L}\p{N}][\p{L}\p{N}.,'=%/+-]*[)"]?[.,;:…]?$/iu;

/** GitHub finds mentions, issues, addresses, emoji and formulas even in escaped text, and leaves only code alone. */
function prose(sentence: string): PhrasingContent[] {
  const runs: { isPlain: boolean; words: string[] }[] = [];
  for (const word of oneLine(sentence).split(" ")) {
    const isPlain = PLAIN_WORD.test(word);
    const last = runs.at(-1);
    if (last?.isPlain === isPlain) last.words.push(word);
    else runs.push({ isPlain, words: [word] });
  }
  return runs.flatMap(({ isPlain, words }, index) => [
    ...(index > 0 ? [text(" ")] : []),
    (isPlain ? text : code)(words.join(" ")),
  ]);
}

function oneLine(value: string): string {
  const line = asText(stripVTControlCharacters(value)).replace(/\s+/g, " ").trim();
  return line.length > LONGEST_LINE ? `${line.slice(0, LONGEST_LINE)}…` : line;
}

const text = (value: string): PhrasingContent => ({ type: "text", value });
const code = (value: string): PhrasingContent => ({ type: "inlineCode", value: oneLine(value) || " " });
const paragraph = (...children: PhrasingContent[]): BlockContent => ({ type: "paragraph", children });

function codeBlock(value: string): BlockContent {
  const lines = abridged(stripVTControlCharacters(value).trimEnd(), LONGEST_DETAILS).split("\n");
  return { type: "code", lang: "text", value: lines.map(asText).join("\n") };
}

const written = (children: BlockContent[]) => toMarkdown({ type: "root", children }, { bullet: "-" });
