import { FaultUnavailableError } from "../../base/errors.ts";
import type { HistoryWriter } from "../../history/history-file.ts";
import { describeFault, type Fault, isStorageFault } from "../../model/faults.ts";
import type { Backend } from "./backend.ts";

/** Does the work with the S3 faults among these armed, and records those that fired. */
export async function withStorageFaults<T>(
  faults: Fault[],
  backend: Backend,
  history: HistoryWriter,
  work: () => Promise<T>,
): Promise<T> {
  const armed = faults.filter(isStorageFault);
  if (armed.length === 0) return work();
  const { control } = await backend.inRegion();
  if (!control)
    throw new FaultUnavailableError(`AWS cannot be asked for this fault: ${armed.map(describeFault).join("; ")}.`);
  const disarm = await control.armStorage(armed);
  try {
    return await work();
  } finally {
    for (const fired of await disarm()) history.record({ type: "fault-fired", ...fired });
  }
}
