/** A part of a training program's state. */
export type Part = "weights" | "optimizer" | "schedule" | "random" | "data" | "other";

export const PARTS = ["weights", "optimizer", "schedule", "random", "data", "other"] as const satisfies Part[];
