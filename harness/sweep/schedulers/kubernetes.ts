import type { SweepOptions } from "../../model/verify-options.ts";
import type { Plugin } from "../run/plugin.ts";
import { plainMachine, type Scheduler } from "./scheduler.ts";

export function kubernetes(options: SweepOptions): Scheduler | undefined {
  const { scheduler, signal, graceSeconds } = options;
  if (scheduler !== "kubernetes") return undefined;
  return {
    losesWorkingFolder: true,
    plugins: [...plainMachine(options).plugins, asFirstProcess],
    noticesFor: () => [{ by: "an eviction", signal, graceSeconds }],
    notesOn: ({ end }) => (end.hasOwnProcessIds ? [] : [{ about: "process ids" }]),
  };
}

const asFirstProcess: Plugin = async () => ({
  attach: async () => ({ amend: (request) => ({ ...request, isFirstProcess: true }) }),
});
