// The corrected lines of a script that keeps the scheduler's warning from the program, or loses its folder.
import type { NewFolder } from "../../sweep/diagnose/new-folder.ts";
import type { ShellCommand, Spot } from "../../sweep/diagnose/shell-script.ts";
import type { LostWarning } from "../../sweep/diagnose/warning.ts";
import { addAfter, type Edit, say } from "./edits.ts";

const bare = (signal: string) => signal.slice(3);
const replace = (file: string, { line, text }: Spot, to: string): Edit => ({
  do: "change",
  at: { file, line },
  from: text,
  to,
});

export function fixOfWarning(lost: LostWarning): Edit[] {
  const { how, signal, wanted, job, script, culprit } = lost;
  const { file, launch, trap } = script ?? {};
  const startsWith = (prefix: string, { name }: ShellCommand) =>
    file && name && [replace(file, name, `${prefix} ${name.text}`)];
  switch (how) {
    case "another signal":
      return askFor(lost, (spelling) => spelling.replace(/(SIG)?\w+(?=@|$)/i, bare(wanted)));
    case "by srun": {
      // The rest of the trap stays, since it may be what brings the job back.
      const pastSrun = `scancel --signal=${bare(wanted)} "$SLURM_JOB_ID"; wait ${trap?.kill?.target}`;
      return file && trap?.kill ? [replace(file, trap.kill, pastSrun)] : say(`In place of the kill, run: ${pastSrun}`);
    }
    case "by a launcher":
      return say(
        culprit?.handles.includes("SIGTERM") && signal !== "SIGTERM"
          ? "Ask for TERM as the warning, which this launcher handles, and save on that. torchrun passes it on, and kills its workers 30 s later. Or have srun start each rank itself."
          : `Have the launcher pass ${bare(signal)} on and wait for the program, or start the program without it.`,
      );
    case "no step":
      if (trap) return [...askFor(lost, (spelling) => `B:${spelling.replace(/^R:/i, "")}`), ...passOn(lost)];
      return (
        (launch && startsWith((job?.tasks ?? 1) > 1 ? "srun --nodes=1 --ntasks=1" : "srun", launch)) ||
        say("Start the program with srun.")
      );
    case "no trap":
      if (launch?.meaning[0] === "srun" && !script?.isInline && job?.warning)
        return askFor(lost, withoutShell, job.warning.withB);
      if (script?.isInline) return inlineFix(lost);
      return (
        (launch?.isLast &&
          !launch.isPiped &&
          !launch.isBackground &&
          wanted === signal &&
          startsWith("exec", launch)) ||
        passOn(lost)
      );
    default:
      return script?.isInline ? inlineFix(lost) : passOn(lost);
  }
}

const withoutShell = (spelling: string) => spelling.replace(/^R?BR?:/i, "");

/** Changes each of these `--signal` directives or flags. */
function askFor(
  { job }: LostWarning,
  changed: (spelling: string) => string,
  options: { spelling: string; line?: number }[] = job?.warning ? [job.warning] : [],
): Edit[] {
  return options.flatMap(({ spelling, line }) =>
    line && job?.script
      ? [replace(job.script, { line, text: spelling }, changed(spelling))]
      : say(`Give sbatch --signal=${changed(spelling)}.`),
  );
}

const forwarding = (wanted: string) => `kill -${bare(wanted)} "$child"; wait "$child"`;

/** The program goes into the background, and a trap passes the signal on and waits for the save. */
function passOn({ signal, wanted, script }: LostWarning): Edit[] {
  const { file, launch, trap } = script ?? {};
  const ownTrap = `trap '${forwarding(wanted)}; exit' ${bare(signal)}`;
  // In a pipeline, `$!` is the last command and not the program.
  if (!file || !launch || launch.isPiped)
    return say(
      `Start the program in the background with &${launch?.isPiped ? ", and with > >(tee FILE) in place of the pipe" : ""}. Then add: child=$!; ${ownTrap}; wait "$child"`,
    );
  const at = { file, line: launch.line, end: launch.ending.line };
  if (trap?.kill && launch.isBackground) {
    const target = trap.kill.text.startsWith("kill") ? ` ${trap.kill.target}` : "";
    return [replace(file, trap.kill, `${trap.kill.text}; wait${target}`)];
  }
  const toBackground = launch.isBackground ? [] : [replace(file, launch.ending, `${launch.ending.text} &`)];
  const following = ["child=$!", ...(trap ? [] : [ownTrap]), ...(launch.isBackground ? [] : ['wait "$child"'])];
  const inTrap = trap ? [replace(file, trap.body, bodyAfter(forwarding(wanted), trap.body.text))] : [];
  return [...inTrap, ...toBackground, addAfter(at, following.join("\n"))];
}

function bodyAfter(first: string, body: string): string {
  if (body.startsWith("'")) return `'${first}; ${body.slice(1)}`;
  return /^\w+$/.test(body) ? `'${first}; ${body}'` : `'${first}; '${body}`;
}

function inlineFix({ signal, wanted, script }: LostWarning): Edit[] {
  const { inner } = script ?? {};
  const name = inner?.name?.text ?? "the program";
  if (inner?.isLast && !inner.isPiped && !inner.isBackground) return say(`Inside the quotes, put exec before ${name}.`);
  return say(
    `Inside the quotes, make ${name} the last command and put exec before it. Or end its command with &, and follow that with: child=$!; trap '${forwarding(wanted)}; exit' ${bare(signal)}; wait "$child"`,
  );
}

export function fixOfNewFolder({ spot, keepsId, from }: NewFolder): Edit[] {
  const lasting = keepsId ? "SLURM_JOB_ID" : "SLURM_JOB_NAME";
  if (spot && from !== "the count of restarts") return [replace(spot.file, spot, `\${${lasting}}`)];
  const resuming = from ? "" : ", and have the program resume from the newest save in it";
  return say(`Give the folder a name that is the same each time the job starts, such as $${lasting}${resuming}.`);
}
