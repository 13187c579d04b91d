// The commands of a shell script, and the lines that they stand on.
import { basename } from "node:path";
import { parse } from "unbash";

/** Some of a script's text, which lies on one line. */
export interface Spot {
  line: number;
  text: string;
}

export interface ShellCommand {
  /** As they are written, with the assignments before them. */
  words: Spot[];
  /** The program and its arguments, with the variables that the script sets filled in. */
  meaning: string[];
  /** The word that names the program, and the last line of the command's statement. */
  name?: Spot;
  ending: Spot;
  line: number;
  isBackground: boolean;
  isPiped: boolean;
  /** Nothing follows it in the script. */
  isLast: boolean;
}

/** A node of the parser's tree, as far as it matters here. */
interface Syntax {
  type?: string;
  pos: number;
  end: number;
  text: string;
  background?: boolean;
  name?: Syntax | string;
  value?: Syntax | string;
  prefix?: Syntax[];
  suffix?: Syntax[];
  commands?: Syntax[];
  command?: Syntax;
}

export function commandsIn(script: string): ShellCommand[] {
  const lineAt = (offset: number) => script.slice(0, offset).split("\n").length;
  const spotOf = ({ pos, end }: Syntax): Spot => ({
    line: lineAt(pos),
    text: script.slice(pos, end).split("\n")[0] ?? "",
  });
  const variables = new Map<string, string>();
  const filledIn = (text: string) =>
    text.replace(/\$\{?(\w+)(?:\[[@*]\])?\}?/g, (whole, name) => variables.get(name) ?? whole);
  const found: ShellCommand[] = [];

  const visit = (node: Syntax, statement: Syntax, isPiped: boolean): void => {
    if (node.type !== "Command") {
      const isPipeline = node.type === "Pipeline" && (node.commands?.length ?? 0) > 1;
      const children = Object.values(node)
        .flat()
        .filter((child) => typeof child === "object" && child);
      for (const child of children) visit(child, node.type === "Statement" ? node : statement, isPiped || isPipeline);
      return;
    }
    const name = typeof node.name === "object" ? [node.name] : [];
    const all = [...(node.prefix ?? []), ...name, ...(node.suffix ?? [])].filter(
      ({ type }) => type === "Word" || type === "Assignment",
    );
    for (const { type, name: variable, text } of all)
      if (type === "Assignment") variables.set(String(variable), filledIn(text.slice(text.indexOf("=") + 1)));
    const own = all.filter(({ type }) => type === "Word");
    const program = own.slice(
      Math.max(
        0,
        own.findIndex(({ text }) => text !== "exec" && text !== "nohup"),
      ),
    );
    const { pos, end } = statement.command ?? node;
    found.push({
      words: all.map(spotOf),
      meaning: piecesOf(program.map(({ text }) => filledIn(text))),
      name: program[0] && spotOf(program[0]),
      ending: { line: lineAt(end), text: script.slice(pos, end).split("\n").at(-1)?.trim() ?? "" },
      line: lineAt(node.pos),
      isBackground: Boolean(statement.background),
      isPiped,
      isLast: /^(\s|;|#.*)*$/.test(script.slice(node.end)),
    });
  };
  // As plain data, since the parser fills some fields only when they are asked for.
  const tree = JSON.parse(JSON.stringify(parse(script)));
  visit(tree, tree, false);
  return found;
}

/** Words as far as a script and a process's command line spell them alike. */
const piecesOf = (words: string[]) =>
  words
    .flatMap((word) => word.split(/[\s="'()\\]+/))
    .filter(Boolean)
    .map((word) => basename(word));

/** The command that started a process with this command line. The first word of that may be an interpreter's. */
export function commandThatStarted(commands: ShellCommand[], commandLine: string[]): ShellCommand | undefined {
  const pieces = piecesOf(commandLine);
  const startsIt = ({ meaning: [name = ""] }: ShellCommand) =>
    name.includes("$") ||
    pieces.slice(0, 2).some((piece) => name && piece.replace(/[\d.]+$/, "") === name.replace(/[\d.]+$/, ""));
  const scoreOf = ({ meaning }: ShellCommand) =>
    meaning.reduce((score, piece) => score + (pieces.includes(piece) ? 1 : piece.includes("$") ? 0 : -0.5), 0);
  return commands.filter((each) => startsIt(each) && scoreOf(each) > 0).sort((a, b) => scoreOf(b) - scoreOf(a))[0];
}
