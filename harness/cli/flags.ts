import { Option } from "commander";
import { declaredOptions } from "../model/verify-options.ts";

export const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

/** The flag of each option of `verify` that has one. */
export function verifyFlags() {
  return declaredOptions.flatMap(([name, { flag, spelling }]) => {
    if (!flag) return [];
    const option = new Option(flag.usage, flag.help).helpGroup(flag.group);
    if (spelling === "list" || spelling === "pairs") option.argParser(repeated);
    return [{ name, spelling, option }];
  });
}
