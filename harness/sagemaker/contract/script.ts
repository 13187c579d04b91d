import { Tail } from "../../hosts/lines.ts";
import { type Running, startChild } from "../../hosts/process.ts";
import { mentionsCompiler, UserError } from "./failures.ts";

/** Where and how the toolkit runs the submitted code. */
export interface ScriptContext {
  cwd: string;
  env: NodeJS.ProcessEnv;
  python: string;
  /** Whether the end of standard error goes into the failure file, as it does in PyTorch images. */
  captureErrors: boolean;
  /** Each script is in here while it runs, so that the toolkit can pass a signal on. */
  running: Set<Pick<Running, "signal">>;
}

const SPOKEN_SIGKILL = 137;

/** Runs a command without a shell, passing its output on. A failure is the user's, under this heading. */
export async function runScript(
  command: string[],
  { cwd, env, captureErrors, running }: ScriptContext,
  heading = "ExecuteUserScriptError",
): Promise<void> {
  const errors = new Tail(6);
  let compilerFailed = false;
  const script = await startChild(command, {
    cwd,
    env,
    passOn: true,
    onLine(line) {
      // A launcher's own closing report would push the script's exception out of a plain tail.
      const isFromLauncher = /ChildFailedError|error_file|traceback|elastic/i.test(line);
      if (captureErrors && /error|exception|errno/i.test(line) && !isFromLauncher) errors.add(line.trim());
      compilerFailed ||= mentionsCompiler(line);
    },
  });
  running.add(script);
  const code = await script.exited;
  running.delete(script);
  if (code === 0) return;

  const lines = [`${heading}:`, `ExitCode ${code}`, `ErrorMessage "${errors}"`];
  if (code === SPOKEN_SIGKILL)
    lines.push('ExtraInfo "The process was killed with SIGKILL, which often means that it ran out of memory."');
  else if (compilerFailed)
    lines.push('ExtraInfo "SMTrainingCompiler Error: the trace runs through the training compiler."');
  const shortCommand = command.join(" ").replace(/( -x SM_\S+)+/, " -x SM_*");
  lines.push(`Command "${shortCommand}"`);
  throw new UserError(lines.join("\n"));
}
