// Which lines of a spec file's command go on from the one before, and which a shell should see as they are.

const QUOTING = /\\[\s\S]|["']|(?<=^|\s)#/g;
const HERE_DOCUMENT = /(?<!<)<<-?\s*["'\\]?([A-Za-z_]\w*)/;
/** After these a new command begins, however far it is indented. */
const OPENS_A_BLOCK = [
  /(^|[;&])\s*(then|do|else)(\s|$)/,
  /(^|[;&|)])\s*[{(](\s|$)/,
  /^\s*\([^)]*$/,
  /^\s*case\s/,
  // A pattern of `case`.
  /^\s*\(?[^\s()|]+(\s*\|\s*[^\s()|]+)*\)/,
];
const ENDS_A_COMMAND = /(;|&|\|)\s*$/;
const BELONGS_TO_A_BLOCK = /^\s*((then|do|else|elif|fi|done|esac)(?![^\s;&|<>])|[})]|;;)/;

const indentOf = (line: string) => line.length - line.trimStart().length;

/** A line goes on from the command before it if it starts with a flag, or is indented further than that command. */
export function joinContinuedLines(text: string): string {
  const commands: string[] = [];
  let scanned = { quote: "", code: "", hasComment: false };
  let delimiter: string | undefined;
  let mayGoOn = false;
  for (const line of text.split("\n")) {
    if (delimiter !== undefined) {
      commands.push(line);
      if (line.trim() === delimiter) delimiter = undefined;
      continue;
    }
    const isQuoted = scanned.quote !== "";
    const goesOn = isQuoted || (mayGoOn && continues(line, scanned.code));
    const whole = goesOn ? `${commands.pop()}${isQuoted ? "\n" : " "}${line}` : line;
    commands.push(whole);
    const own = scan(line, scanned.quote);
    scanned = { ...own, code: goesOn ? `${scanned.code} ${own.code}` : own.code };
    if (!own.quote && own.code.includes("<<")) delimiter = HERE_DOCUMENT.exec(line)?.[1];
    mayGoOn = !own.hasComment && line.trim() !== "" && delimiter === undefined;
  }
  return commands.join("\n");
}

function continues(line: string, command: string): boolean {
  if (ENDS_A_COMMAND.test(command.slice(-80)) || BELONGS_TO_A_BLOCK.test(line) || !line.trim()) return false;
  if (line.trimStart().startsWith("-")) return true;
  const ends = `${command.slice(0, 200)} ${command.slice(200).slice(-200)}`;
  return indentOf(line) > indentOf(command) && !OPENS_A_BLOCK.some((pattern) => pattern.test(ends));
}

/** `code` is the line with a letter in the place of what it quotes, and without its comment. */
function scan(line: string, openQuote: string): { quote: string; code: string; hasComment: boolean } {
  let quote = openQuote;
  let code = "";
  let start = 0;
  for (const { 0: token, index } of line.matchAll(QUOTING)) {
    if (!quote) code += line.slice(start, index);
    start = index + token.length;
    if (token === "#" && !quote) return { quote, code, hasComment: true };
    if (token === quote || (quote === "'" && token === "\\'")) quote = "";
    else if (!quote && /^["']$/.test(token)) quote = token;
    if (!quote) code += "x";
  }
  return { quote, code: quote ? code : code + line.slice(start), hasComment: false };
}
