import { randomBytes } from "node:crypto";

/** `<base>-<epoch seconds>-<hex>`, within SageMaker's 63 characters whatever the base holds. */
export function uniqueJobName(base: string): string {
  const stem = base
    .replace(/[^a-zA-Z0-9]+/g, "-")
    .replace(/^-/, "")
    .slice(0, 45)
    .replace(/-$/, "");
  return `${stem || "job"}-${Math.floor(Date.now() / 1000)}-${randomBytes(3).toString("hex")}`;
}
