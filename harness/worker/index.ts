export { type FailureBudget, FailureBudgetError, withFailureBudget } from "./failure-budget.ts";
export type { Worker } from "./worker.ts";
