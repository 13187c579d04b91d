// How secret variables reach a worker on SageMaker. A job's own variables would show in DescribeTrainingJob for good,
// and a plain object in S3 would outlast a killed driver, or stay as an old version. So each worker makes a key that
// never leaves its memory, and the driver encrypts to that: once the worker has ended, nothing that was stored can be read.
//
// The Python side, spotcheck_handover.py, has only the standard library. Hence Diffie-Hellman with a SHAKE-256 key
// stream, whose keys are used once. Nothing is signed: whoever can write to the run's folder can replace its loop too.
import { createHash, type DiffieHellmanGroup, getDiffieHellman, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Storage } from "../storage/storage.ts";
import { pauseAfter } from "./protocol.ts";

/** Holds the URI under which a worker writes its public key to `asks/<id>`, and finds its `Parcel` at `parcels/<id>`. */
export const HANDOVER_VARIABLE = "SPOTCHECK_HANDOVER";
/** One of the variables that are handed over: a JSON list of the texts that a worker keeps out of its errors. */
export const MASKED_VARIABLE = "SPOTCHECK_MASKED";

/** RFC 3526's group of 3072 bits, whose generator is 2. */
const GROUP = "modp15";
const PATIENCE_SECONDS = 300;

/** Both fields are in hex. */
interface Parcel {
  publicKey: string;
  variables: string;
}

export const primeInHex = (): string => getDiffieHellman(GROUP).getPrime("hex");

/** The variables, for the worker with this public key alone. */
export function parcelFor(publicKey: string, variables: Record<string, string>): Parcel {
  const own = getDiffieHellman(GROUP);
  return {
    publicKey: own.generateKeys("hex"),
    variables: withKeyStream(Buffer.from(JSON.stringify(variables)), own, publicKey).toString("hex"),
  };
}

/** Asks the driver for this worker's secret variables. */
export async function receiveVariables(handover: Storage): Promise<Record<string, string>> {
  const own = getDiffieHellman(GROUP);
  const id = randomUUID();
  await handover.write(`asks/${id}`, own.generateKeys("hex"));
  for (const start = Date.now(); Date.now() - start < PATIENCE_SECONDS * 1000; ) {
    const text = await handover.read(`parcels/${id}`);
    if (text) {
      const { publicKey, variables }: Parcel = JSON.parse(String(text));
      return JSON.parse(String(withKeyStream(Buffer.from(variables, "hex"), own, publicKey)));
    }
    await sleep(pauseAfter(Date.now() - start, true));
  }
  throw new Error(`No secrets came within ${PATIENCE_SECONDS} s, so this job's launcher has ended. Restore the run.`);
}

/** Encrypts and decrypts alike. */
function withKeyStream(bytes: Buffer, own: DiffieHellmanGroup, otherPublicKey: string): Buffer {
  const shared = own.computeSecret(Buffer.from(otherPublicKey, "hex"));
  const stream = createHash("shake256", { outputLength: bytes.length }).update(shared).digest();
  return Buffer.from(bytes.map((byte, at) => byte ^ stream.readUInt8(at)));
}
