import { listed } from "../base/wording.ts";
import { eventsOf, type History } from "../history/events.ts";
import { describeFault, type HostFault, isHostFault } from "../model/faults.ts";
import { fail, inconclusive, pass, type Verdict } from "./verdict.ts";

/** What the other hosts did after a fault struck one. Times are seconds since then. */
export interface Aftermath {
  attempt?: number;
  fault: HostFault;
  host: string;
  /** `endedAfter` is for a host that exited by itself, and `killedAfter` for one that the platform ended. */
  others: { host: string; endedAfter?: number; killedAfter?: number }[];
}

export function aftermathsOf(history: History): Aftermath[] {
  const exits = eventsOf(history, "host-exited");
  return eventsOf(history, "fault-fired").flatMap(({ at, attempt, fault, host }) => {
    if (!isHostFault(fault) || !host) return [];
    const hosts = eventsOf(history, "attempt-started").find((event) => event.attempt === attempt)?.hosts ?? [];
    const others = hosts.flatMap((other) => {
      const exit = exits.find((event) => event.attempt === attempt && event.host === other);
      const seconds = exit && (exit.at - at) / 1000;
      // One that had ended before the fault shows nothing.
      if (other === host || (seconds ?? 0) < 0) return [];
      return { host: other, ...(exit?.wasKilled ? { killedAfter: seconds } : { endedAfter: seconds }) };
    });
    return { attempt, fault, host, others };
  });
}

/** When one host dies or freezes, the others must exit by themselves: until then, they are paid for and do nothing. */
export function checkFailsFast(history: History, withinSeconds?: number): Verdict {
  const aftermaths = aftermathsOf(history).filter(({ others }) => others.length > 0);
  if (aftermaths.length === 0)
    return inconclusive(
      "No host was seen to outlive another. This needs a job of several hosts in the local cloud, and a hostFailure, killHost or hangHost that fired.",
    );
  for (const { fault, host, others } of aftermaths) {
    const after = `after the ${describeFault({ ...fault, host })}`;
    const slow = others.filter(({ endedAfter = Infinity }) => endedAfter > (withinSeconds ?? Number.MAX_VALUE));
    if (slow.length === 0) continue;
    const ranFor = Math.max(...slow.map(({ endedAfter, killedAfter }) => endedAfter ?? killedAfter ?? 0));
    const stillRan = `${listed(slow.map((each) => each.host))} still ran ${ranFor.toFixed(1)} s ${after}`;
    if (ranFor < (withinSeconds ?? 0))
      return inconclusive(`${stillRan}, when the platform ended the attempt. Raise the fault's waitSeconds.`);
    const remedy = "Give the process group a timeout, and let the error of a collective end the program";
    return fail(`${stillRan}. ${remedy}.`, "hang");
  }
  const slowest = Math.max(...aftermaths.flatMap(({ others }) => others.map(({ endedAfter = 0 }) => endedAfter)));
  return pass(`The other hosts ended by themselves within ${slowest.toFixed(1)} s.`);
}
