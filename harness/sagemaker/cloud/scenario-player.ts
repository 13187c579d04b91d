import type { SpotInterruption } from "../../model/faults.ts";
import type { ScenarioRules, UnfiredRule } from "../../model/scenario.ts";
import { ApiError } from "./api-error.ts";
import { planHosts } from "./cluster.ts";
import type { JobRecord } from "./job-record.ts";
import type { StorageFaults } from "./storage-faults.ts";
import { TryCounter } from "./try-counter.ts";

const holds = (wanted: string | undefined, actual: string) => wanted === undefined || wanted === actual;
const typesOf = (job: Pick<JobRecord, "request">) => planHosts(job.request).map(({ group }) => group.instance_type);

/** Plays a scenario: says what goes wrong with each call and each job. */
export class ScenarioPlayer {
  readonly #tries = new TryCounter();
  readonly #quotasExceeded = new Set<object>();
  /** Each fault that a job was given, to the rule that it came from. */
  readonly #rulesOfFaults = new WeakMap<object, object>();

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
      const quota = this.rules.quotas.find((rule) => holds(rule.region, job.region) && holds(rule.instanceType, type));
      if (!quota || count(used, type) + count(wanted, type) <= quota.limit) continue;
      this.#quotasExceeded.add(quota);
      const usage = `'${type} for ${job.request.EnableManagedSpotTraining ? "spot " : ""}training job usage'`;
      const numbers = `${quota.limit} Instances, with current utilization of ${count(used, type)} Instances and a request delta of ${count(wanted, type)} Instances`;
      throw new ApiError("ResourceLimitExceeded", `The account-level service limit ${usage} is ${numbers}.`);
    }
  }

  interruptionsOf(record: JobRecord): SpotInterruption[] {
    return this.rules.spotInterruptions.flatMap((rule) => {
      const { region, job = "", ...options } = rule;
      const applies =
        record.request.EnableManagedSpotTraining && holds(region, record.region) && record.name.includes(job);
      const fault = { kind: "spot-interruption", ...options } as const;
      this.#rulesOfFaults.set(fault, rule);
      return applies ? [fault] : [];
    });
  }

  unfiredRules(jobs: JobRecord[], storageFaults: StorageFaults): UnfiredRule[] {
    const { capacity, quotas, throttling, lostReplies, spotInterruptions, s3 } = this.rules;
    const interrupted = jobs.flatMap(({ hostEvents }) =>
      hostEvents.flatMap((event) => (event.type === "fault-fired" && this.#rulesOfFaults.get(event.fault)) || []),
    );
    const unfired = <Rule extends object>(
      section: UnfiredRule["section"],
      rules: Rule[],
      fired: (rule: Rule) => boolean,
    ) => rules.flatMap((rule, index) => (fired(rule) ? [] : [{ section, number: index + 1, rule }]));
    return [
      ...unfired("capacity", capacity, (rule) => this.#tries.hasStruck(rule)),
      ...unfired("quotas", quotas, (rule) => this.#quotasExceeded.has(rule)),
      ...unfired("throttling", throttling, (rule) => this.#tries.hasStruck(rule)),
      ...unfired("lostReplies", lostReplies, (rule) => this.#tries.hasStruck(rule)),
      ...unfired("spotInterruptions", spotInterruptions, (rule) => interrupted.includes(rule)),
      ...unfired("s3", s3, (rule) => storageFaults.hasFired(rule)),
    ];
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
