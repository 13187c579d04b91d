import { dirname, relative } from "node:path";
import { markup } from "../base/markup.ts";
import { abridged, type Entry, type Overview, worstFirst } from "./overview.ts";
import { page } from "./page.ts";
import { linkTo } from "./paths.ts";

const LONGEST_DETAILS = 20_000;

/** Links all the pages of a run, from the place where it will be written. */
export function indexPage(overview: Overview, path: string): string {
  const { command, outcome, headline, entries, notes = [], otherPages = [] } = overview;
  const folder = dirname(path);
  const link = (file: string) => markup`<div><a href="${linkTo(file, folder)}">${relative(folder, file)}</a></div>`;
  const row = ({ name, outcome, remark, details, pages = [] }: Entry) =>
    markup`<dt class="${outcome}">${outcome.toUpperCase()}</dt><dd><b>${name}</b>${remark && markup`<div>${remark}</div>`}${pages.map(link)}
${details && markup`<details><summary class="soft">Details</summary><pre>${abridged(details, LONGEST_DETAILS)}</pre></details>`}</dd>\n`;
  const body = markup`<p class="soft">spotcheck ${command}</p>${notes.map((note) => markup`<p>${note}</p>`)}
<dl class="index">${worstFirst(entries).map(row)}</dl>
${otherPages.length > 0 && markup`<h2>Other pages</h2>${otherPages.map(link)}`}`;
  return page(outcome, headline, body);
}
