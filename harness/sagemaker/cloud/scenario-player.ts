import type { JobFault } from "../../model/faults.ts";
import type { Delays, ScenarioRules, UnfiredRule } from "../../model/scenario.ts";
import { ApiError, invalid } from "./api-error.ts";
import { planHosts } from "./cluster.ts";
import type { CreateRequest } from "./create-request.ts";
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

  get delays(): Delays {
    return this.rules.delays;
  }

  checkDebugger({
    DebugHookConfig,
    DebugRuleConfigurations,
    ProfilerConfig,
    ProfilerRuleConfigurations,
  }: CreateRequest): void {
    const profiles = ProfilerConfig && !ProfilerConfig.DisableProfiler;
    const usesIt = DebugHookConfig || profiles || DebugRuleConfigurations?.length || ProfilerRuleConfigurations?.length;
    if (this.rules.newAccount && usesIt)
      throw invalid("SageMaker Debugger is in maintenance mode and is not available to new customers.");
  }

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

  faultsOf(record: JobRecord): JobFault[] {
    const hosts = planHosts(record.request).map(({ name }) => name);
    const rules = [
      ...(record.request.EnableManagedSpotTraining ? this.rules.spotInterruptions : []),
      ...this.rules.hostFaults.filter(({ host }) => host === undefined || hosts.includes(host)),
    ];
    return rules.flatMap((rule) => {
      const { region, job = "", ...options } = rule;
      const fault: JobFault = { kind: "spot-interruption", ...options };
      this.#rulesOfFaults.set(fault, rule);
      return holds(region, record.region) && record.name.includes(job) ? [fault] : [];
    });
  }

  unfiredRules(jobs: JobRecord[], storageFaults: StorageFaults): UnfiredRule[] {
    const { capacity, quotas, throttling, lostReplies, spotInterruptions, hostFaults, s3 } = this.rules;
    const struck = jobs.flatMap(({ hostEvents }) =>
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
      ...unfired("spotInterruptions", spotInterruptions, (rule) => struck.includes(rule)),
      ...unfired("hostFaults", hostFaults, (rule) => struck.includes(rule)),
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
