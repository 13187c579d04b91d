// Makes a write appear all at once: under a temporary name first, and then by a rename.
import { basename, extname } from "node:path";
import { type FileUse, type Statement, statementOf } from "../../sweep/diagnose/notes.ts";
import type { Scene } from "../../sweep/diagnose/scene.ts";
import { addAfter, addBefore, change, type Edit, moduleIn } from "./edits.ts";
import { siblingsOf } from "./save-and-load.ts";

const PATH_KEYWORD = /^(f|file|checkpoint_id|(file|out(put)?_?)?(path|name|dir)|directory)$/;

/** A path as a statement spells it, and how to give that statement another in its place. */
interface SpelledPath {
  statement: Statement;
  text: string;
  /** It is a `Path` whose method is called. */
  isReceiver?: boolean;
  replaceWith(other: string): Edit[] | undefined;
}

export function pathSpelledAt({ site, parameter }: FileUse): SpelledPath | undefined {
  const statement = statementOf(site);
  const calls =
    statement?.calls.filter((each) => /save|dump|open|write|rmtree|mkdir|makedirs/i.test(each.function)) ?? [];
  // `pickle.dump(state, open(path))` has two.
  const call = calls.find((each) => /(^|\.)open$/.test(each.function)) ?? calls[0];
  if (!statement || !call) return undefined;
  const spelled = (text: string, from: string, to = (other: string) => from.replace(text, () => other)) => ({
    statement,
    text,
    replaceWith: (other: string) => change(statement, from, to(other)),
  });
  const [, receiver] = /^(?!os\.|io\.|gzip\.)(.*)\.(write_text|write_bytes|open|mkdir)$/s.exec(call.function) ?? [];
  if (receiver) return { ...spelled(receiver, call.function), isReceiver: true };

  const positional = call.arguments.filter(({ keyword }) => !keyword);
  const index = /open$/.test(call.function) ? 0 : (parameter ?? Number(/torch\.save$/.test(call.function)));
  // A wrapper that passes its arguments on may save on one rank alone, so the change belongs inside it.
  if (positional[0]?.kind === "Starred") {
    const all = positional[0].text.slice(1);
    return spelled(`${all}[${index}]`, `*${all}`, (other) => `*${all}[:${index}], ${other}, *${all}[${index + 1}:]`);
  }
  const argument = call.arguments.find(({ keyword }) => PATH_KEYWORD.test(keyword ?? "")) ?? positional[index];
  if (!argument) return undefined;
  // Enough of what stands round it that the text is found only once in its line.
  const { text } = argument;
  const line = statement.text.split("\n")[argument.line - statement.line] ?? "";
  const around = [text, `${text})`, `, ${text})`, `(${text}`, `=${text}`, `, ${text}`].find(
    (each) => line.split(each).length === 2,
  );
  return around ? spelled(text, around) : undefined;
}

/**
 * The temporary name has no digits and begins with a dot, so that no search for the newest save takes it for one. Some
 * libraries choose their format by the extension, or add one, and `torch.save` refuses a name that is all extension.
 */
function partialOf(os: string, path: string, use: FileUse): string {
  const keepsExtension = use.site.library.some(({ module }) => /^(numpy|xgboost|keras)/.test(module));
  const extension = /\.weights\.h5$/.exec(use.path)?.[0] ?? extname(use.path);
  return `${os}.path.join(${os}.path.dirname(${path}), ".partial${keepsExtension ? extension : ".tmp"}")`;
}

export const ranksOfAccelerate = (accelerator: string) => ({
  barrier: `${accelerator}.wait_for_everyone()`,
  isFirst: `${accelerator}.is_main_process`,
});

/** For one call that writes a file, or a whole folder. `barrier` makes the ranks wait for each other. */
export function renameIntoPlace(
  use: FileUse | undefined,
  scene: Scene,
  ranks?: { barrier: string; isFirst: string },
): Edit[] | undefined {
  const spelled = use && pathSpelledAt(use);
  if (!use || !spelled) return undefined;
  const { statement, text, isReceiver } = spelled;
  const { name: os, edits } = moduleIn(scene, statement.file, "os");
  const path = moduleIn(scene, statement.file, "pathlib");
  const changed = spelled.replaceWith(isReceiver ? `${path.name}.Path(partial)` : "partial");
  const rename = `${os}.replace(partial, ${text})`;
  const publish = ranks ? `${ranks.barrier}\nif ${ranks.isFirst}:\n    ${rename}\n${ranks.barrier}` : rename;
  const isOneLineIf = statement.kind === "If";
  if (!changed || isOneLineIf) return undefined;
  return [
    ...edits,
    ...(isReceiver ? path.edits : []),
    addBefore(statement, `partial = ${partialOf(os, text, use)}`),
    ...changed,
    addAfter(statement, publish),
  ];
}

/** For a folder that the program makes itself, and fills with several calls. */
export function renameFolderIntoPlace(scene: Scene, missing: string): Edit[] | undefined {
  const uses = scene.savers.flatMap(({ files }) => files).filter(({ site }) => site.frames.length > 0);
  const write = uses.find((use) => use.does === "write" && basename(use.path) === basename(missing));
  const made =
    write &&
    uses.findLast(
      (use) =>
        use.does === "make folder" &&
        write.path.startsWith(`${use.path}/`) &&
        use.at <= write.at &&
        /\d/.test(basename(use.path)),
    );
  const spelled = made && pathSpelledAt(made);
  const last =
    made && statementOf(uses.findLast((use) => use.does === "write" && use.path.startsWith(`${made.path}/`))?.site);
  if (
    !spelled ||
    !last ||
    last.scope !== spelled.statement.scope ||
    !/^\w+$/.test(spelled.text) ||
    scene.savers.length > 1
  )
    return undefined;
  const [first, end] = siblingsOf(spelled.statement, last) ?? [];
  if (!first || !end) return undefined;
  const folder = spelled.text;
  const [os, shutil] = [moduleIn(scene, first.file, "os"), moduleIn(scene, first.file, "shutil")];
  const staging = `final, ${folder} = ${folder}, type(${folder})(${os.name}.path.join(${os.name}.path.dirname(${folder}), ".partial"))
${shutil.name}.rmtree(${folder}, ignore_errors=True)`;
  return [
    ...os.edits,
    ...shutil.edits,
    addBefore(first, staging),
    addAfter(end, `${os.name}.replace(${folder}, final)\n${folder} = final`),
  ];
}
