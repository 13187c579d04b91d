import { ProgramFailedError } from "../../base/errors.ts";
import { pointsOf, type Trace, traceOf } from "../../history/trace.ts";
import { shownWord } from "../../model/placeholders.ts";
import { EMPTY_STATE } from "../media/state.ts";
import { changedStartOf } from "../run/command.ts";
import type { Running, RunOrder } from "../run/order.ts";
import { NetworkWait } from "./network-wait.ts";
import type { RecordedProgram } from "./record.ts";
import { valueLimit } from "./value-limit.ts";

/** Runs the command of `--resume-as` twice undisturbed. The recording that it returns allows restarts to be as long. */
export async function runChanged(
  { run, options }: Running,
  recorded: RecordedProgram,
): Promise<{ recording: RecordedProgram; changed?: [Trace, Trace] }> {
  const undisturbed = async (order: Partial<RunOrder>, warm?: boolean) => {
    const launch = { ...recorded.launch, isChanged: true, warm };
    const watchers = [new NetworkWait(), valueLimit(options.metrics)];
    const { history, seconds } = await run({ purpose: "changed", state: EMPTY_STATE, launch, watchers, ...order });
    const trace = traceOf(history, recorded.dialect);
    if (trace.code === 0) return { trace, seconds };
    const command = changedStartOf(options).map(shownWord).join(" ");
    throw new ProgramFailedError(
      `Restarts are compared with an undisturbed run of --resume-as, and that fails (exit code ${trace.code}): ${command}\nIt must start from an empty checkpoint folder. If a flag of it only resumes, give --resume too, with the first command and that flag.\n${trace.tail.slice(-15).join("\n")}`,
    );
  };
  const first = await undisturbed({ isReference: true });
  const second = await undisturbed({ isOnlyJudged: true }, recorded.launch.warm);
  const growth = Math.max(1, pointsOf(first.trace).length / Math.max(1, pointsOf(recorded.trace).length));
  const dialect = recorded.dialect.map((source) => ({ ...source, steps: Math.ceil(source.steps * growth) }));
  const recording = { ...recorded, dialect, coldSeconds: Math.max(recorded.coldSeconds, first.seconds) };
  return { recording, changed: [first.trace, second.trace] };
}
