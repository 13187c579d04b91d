import { InputError } from "../base/errors.ts";
import { asText, formatSeconds } from "../base/wording.ts";
import { describeEvent } from "../report/sweep-events.ts";
import type { Observer, SweepEvent } from "../sweep/outcome.ts";

export const EXIT_CODES = { pass: 0, fail: 1, error: 2, inconclusive: 3 };

/** A terminal gets one line that is redrawn, and a log gets a line every ten seconds. */
export function terminalObserver(): Observer {
  const { stderr } = process;
  const clear = stderr.isTTY ? "\r\u001b[K" : "";
  let lastLine = Date.now();
  const showProgress = ({ done, total, secondsLeft }: SweepEvent & { is: "progress" }) => {
    const left = secondsLeft === undefined ? "" : `, about ${formatSeconds(secondsLeft)} left`;
    const line = done < total ? `  ${done} of about ${total} restarts${left}` : "";
    if (stderr.isTTY) return void stderr.write(clear + line);
    if (!line || Date.now() - lastLine < 10_000) return;
    lastLine = Date.now();
    stderr.write(`${line}\n`);
  };
  return {
    tell(event) {
      if (event.is === "progress") return showProgress(event);
      for (const line of describeEvent(event)) stderr.write(`${clear}${asText(line)}\n`);
    },
  };
}

/** The values of a flag that is given as NAME=VALUE any number of times. */
export function pairsOf(flag: string, pairs: string[]): Record<string, string> {
  const entries = pairs.map((pair) => /^([^=]+)=(.*)$/s.exec(pair)?.slice(1));
  if (entries.includes(undefined)) throw new InputError(`Each ${flag} must be NAME=VALUE.`);
  return Object.fromEntries(entries as string[][]);
}

/** Node queues without limit what a pipe will not take. With this, a job that prints faster than its reader waits. */
export function keepPaceWithReader(): void {
  (process.stdout as { _handle?: { setBlocking?(blocking: boolean): void } })._handle?.setBlocking?.(true);
}
