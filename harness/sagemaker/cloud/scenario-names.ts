import { InputError } from "../../base/errors.ts";
import { nearest } from "../../base/nearest.ts";
import { KNOWN_REGIONS } from "../../model/regions.ts";
import type { ScenarioRules } from "../../model/scenario.ts";

/** Refuses a rule that could never fire. `ownRegions` are those of the settings, which may be newer than the known ones. */
export function requireKnownNames(scenario: ScenarioRules, operations: string[], ownRegions: string[]): void {
  const { capacity, quotas, throttling, lostReplies, spotInterruptions, hostFaults } = scenario;
  const regions = [...KNOWN_REGIONS, ...ownRegions];
  const isAmong = (names: string[], name: string) => names.some((each) => each.toLowerCase() === name.toLowerCase());
  const problems = [
    ...[...throttling, ...lostReplies].flatMap(({ operation }) =>
      operation === undefined || isAmong(operations, operation)
        ? []
        : `The local cloud has no operation "${operation}". Did you mean "${nearest(operation, operations)}"? S3 has rules of its own, under s3.`,
    ),
    ...[capacity, quotas, throttling, lostReplies, spotInterruptions, hostFaults]
      .flat()
      .flatMap(({ region }) =>
        region === undefined || isAmong(regions, region)
          ? []
          : `There is no region "${region}". Did you mean "${nearest(region, regions)}"? A new one must be in the regions setting.`,
      ),
  ];
  if (problems.length > 0) throw new InputError(`Cannot use this scenario:\n  ${[...new Set(problems)].join("\n  ")}`);
}
