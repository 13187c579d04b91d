import type { SpotInterruption } from "../../model/faults.ts";
import type { ScenarioRules } from "../../model/scenario.ts";
import { ApiError } from "./api-error.ts";
import { planHosts } from "./cluster.ts";
import type { JobRecord } from "./job-record.ts";
import { TryCounter } from "./try-counter.ts";

const holds = (wanted: string | undefined, actual: string) => wanted === undefined || wanted === actual;
const typesOf = (job: Pick<JobRecord, "request">) => planHosts(job.request).map(({ group }) => group.instance_type);

/** Plays a scenario: says what goes wrong with each call and each job. */
export class ScenarioPlayer {
  readonly #tries = new TryCounter();

  constructor(private readonly rules: ScenarioRules) {}

  throttles(operation: string, region: string): boolean {
    return this.#strikes(this.rules.throttling, operation, region);
  }

  losesReply(operation: string, region: string): boolean {
    return this.#strikes(this.rules.lostReplies, operation, region);
  }

  /** What becomes of one try to get a job's instances, if it does not get them. */
  shortage(job: JobRecord): ScenarioRules["capacity"][number]["outcome"] | undefined {
    const matching = this.rules.capacity.filter(
      (rule) => holds(rule.region, job.region) && typesOf(job).some((type) => holds(rule.instanceType, type)),
    );
    return matching.find((rule) => this.#tries.strikes(rule))?.outcome;
  }

  checkQuotas(job: Pick<JobRecord, "request" | "region">, running: JobRecord[]): void {
    const count = (types: string[], type: string) => types.filter((each) => each === type).length;
    const wanted = typesOf(job);
    const used = running.filter(({ region }) => region === job.region).flatMap(typesOf);
    for (const type of new Set(wanted)) {
      const limit =
        this.rules.quotas.find((rule) => holds(rule.region, job.region) && holds(rule.instanceType, type))?.limit ??
        Infinity;
      if (count(used, type) + count(wanted, type) <= limit) continue;
      const usage = `'${type} for ${job.request.EnableManagedSpotTraining ? "spot " : ""}training job usage'`;
      const numbers = `${limit} Instances, with current utilization of ${count(used, type)} Instances and a request delta of ${count(wanted, type)} Instances`;
      throw new ApiError("ResourceLimitExceeded", `The account-level service limit ${usage} is ${numbers}.`);
    }
  }

  interruptionsOf(record: JobRecord): SpotInterruption[] {
    return this.rules.spotInterruptions.flatMap(({ region, job = "", ...fault }) => {
      const applies =
        record.request.EnableManagedSpotTraining && holds(region, record.region) && record.name.includes(job);
      return applies ? [{ kind: "spot-interruption", ...fault } as const] : [];
    });
  }

  #strikes(rules: ScenarioRules["throttling"], operation: string, region: string): boolean {
    return rules.some(
      (rule) =>
        holds(rule.region, region) &&
        holds(rule.operation?.toLowerCase(), operation.toLowerCase()) &&
        this.#tries.strikes(rule),
    );
  }
}
