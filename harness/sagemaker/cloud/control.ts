import { randomUUID } from "node:crypto";
import { z } from "zod";
import { SpotcheckError } from "../../base/errors.ts";
import type { HistoryEvent } from "../../history/events.ts";
import { type Fault, faultSchema, isJobFault, type StorageFault, storageFaultSchema } from "../../model/faults.ts";
import type { Credentials } from "../../storage/s3-client.ts";
import { parseRequest } from "./constraints.ts";
import type { Operations } from "./json-service.ts";
import { signedHeaders } from "./signature.ts";
import type { FiredStorageFault, StorageFaults } from "./storage-faults.ts";
import type { TrainingService } from "./training-service.ts";

// The route for what AWS cannot be asked: to break a job, and to tell what happened on its hosts.
export const CONTROL_TARGET = "Spotcheck";

const arming = z.object({ job: z.string(), faults: z.array(faultSchema), metrics: z.string().optional() });
const reading = z.object({ job: z.string(), from: z.int() });

const storageSet = z.object({ set: z.string(), faults: z.array(storageFaultSchema).default([]) });

export function controlOperations(training: TrainingService, storage: StorageFaults): Operations {
  return {
    ArmStorageFaults(body) {
      const { set, faults } = parseRequest(storageSet, body);
      storage.arm(set, faults);
      return {};
    },
    DisarmStorageFaults: (body) => storage.disarm(parseRequest(storageSet, body).set),
    ArmFaults(body, region) {
      const { job, faults, metrics } = parseRequest(arming, body);
      training.arm(region, job, { faults: faults.filter(isJobFault), metrics });
      return {};
    },
    GetHostEvents(body, region) {
      const { job, from } = parseRequest(reading, body);
      return training.find(region, job).hostEvents.slice(from);
    },
  };
}

export class ControlClient {
  constructor(private readonly cloud: { endpoint: string; credentials: Credentials; region: string }) {}

  async arm(job: string, faults: Fault[], metrics?: string): Promise<void> {
    await this.#call("ArmFaults", { job, faults, metrics });
  }

  /** Returns the function that disarms them again and says which fired. */
  async armStorage(faults: StorageFault[]): Promise<() => Promise<FiredStorageFault[]>> {
    const set = randomUUID();
    await this.#call("ArmStorageFaults", { set, faults });
    return () => this.#call("DisarmStorageFaults", { set }) as Promise<FiredStorageFault[]>;
  }

  hostEvents(job: string, from: number): Promise<HistoryEvent[]> {
    return this.#call("GetHostEvents", { job, from }) as Promise<HistoryEvent[]>;
  }

  async #call(operation: string, input: unknown): Promise<unknown> {
    const { endpoint, credentials, region } = this.cloud;
    const body = JSON.stringify(input);
    const headers = await signedHeaders({ "x-amz-target": `${CONTROL_TARGET}.${operation}` }, body, credentials, {
      region,
      service: "spotcheck",
    });
    const answer = await fetch(endpoint, { method: "POST", headers, body });
    if (!answer.ok) throw new SpotcheckError(`The local cloud refused ${operation}: ${await answer.text()}`);
    return answer.json();
  }
}
