export type ReportedMetrics = Record<string, unknown>;

export interface Report {
  iteration: number;
  metrics: ReportedMetrics;
}

export interface CommittedCheckpoint extends Report {
  folder: string;
  /** Each file's size, so that a checkpoint that was damaged later is noticed. */
  files: Record<string, number>;
}
