import { pause } from "../../base/clock.ts";
import { isMaskable, mask, secretsIn } from "../../base/secrets.ts";
import { listAll, type Storage } from "../../storage/storage.ts";
import { MASKED_VARIABLE, parcelFor } from "../../worker/handover.ts";
import { pauseAfter } from "../../worker/protocol.ts";

type Variables = Record<string, string>;

/** Parts the variables that a training job may show from those that are handed over, if there are any. */
export function splitVariables(env: Variables, given: readonly string[]): { open: Variables; secret?: Variables } {
  const known = [...given, ...secretsIn([env, process.env])];
  const isSecret = ([name, value]: [string, string]) =>
    given.includes(value) || secretsIn({ [name]: value }).length > 0 || mask(value, known) !== value;
  const entries = Object.entries(env);
  const open = Object.fromEntries(entries.filter((entry) => !isSecret(entry)));
  const hidden = entries.filter(isSecret);
  if (hidden.length === 0) return { open };
  // A worker's last error becomes the job's FailureReason. It is told only of the secrets that it gets anyway.
  const masked = [...new Set(known)]
    .filter((secret) => isMaskable(secret) && hidden.some(([, value]) => value.includes(secret)))
    .sort((a, b) => b.length - a.length);
  return { open, secret: { ...Object.fromEntries(hidden), [MASKED_VARIABLE]: JSON.stringify(masked) } };
}

/** Runs a job whose `count` hosts fetch these variables. A handover that fails aborts the job's signal. */
export async function whileHandingOver<T>(
  variables: Variables | undefined,
  handover: Storage,
  count: number,
  runJob: (failed: AbortSignal) => Promise<T>,
): Promise<T> {
  const over = new AbortController();
  const handing = variables && handOver(variables, handover, count, over.signal).catch((error) => over.abort(error));
  return runJob(over.signal).finally(() => {
    over.abort();
    return handing;
  });
}

/** The driver's side of worker/handover.ts. It ends once `count` workers have their variables, or at the signal. */
async function handOver(variables: Variables, handover: Storage, count: number, signal: AbortSignal) {
  const served = new Set<string>();
  for (const start = Date.now(); served.size < count && !signal.aborted; ) {
    await pause(pauseAfter(Date.now() - start, true), signal);
    for (const { key } of await listAll(handover.at("asks"))) {
      if (served.has(key)) continue;
      const publicKey = await handover.read(`asks/${key}`);
      if (!publicKey) continue;
      await handover.write(`parcels/${key}`, JSON.stringify(parcelFor(String(publicKey), variables)));
      served.add(key);
    }
  }
}
