import { SpotcheckError } from "../../base/errors.ts";
import type { History, Metrics } from "../../history/events.ts";
import type { JobDescription } from "../aws/follow-job.ts";
import type { AwsClients } from "../aws/region.ts";

/** A training job that has ended, with everything that was seen of it. */
export interface Run {
  name: string;
  region: string;
  clients: AwsClients;
  status: "Completed" | "Failed" | "Stopped";
  /** The last `DescribeTrainingJob` answer. */
  description: JobDescription;
  /** The last value of each metric definition. */
  metrics: Metrics;
  /** The lines that the hosts printed, in order of time. Of a flood, the first 16 MiB and the last 100 lines. */
  logs: string[];
  history: History;
}

/** The job ended as anything but `Completed`. `Stopped` is not success. */
export class JobFailedError extends SpotcheckError {
  // Test runners print an error's enumerable fields, and a run holds SDK clients with their credentials.
  readonly #run: Run;

  constructor(message: string, run: Run) {
    super(message);
    this.#run = run;
  }

  get run(): Run {
    return this.#run;
  }

  /** Test runners would otherwise copy the whole log into their reports. */
  toJSON(): object {
    return { name: this.name, message: this.message, stack: this.stack, historyPath: this.#run.history.path };
  }
}

/** The wait for a job ran out, and the job was told to stop. */
export class JobTimeoutError extends SpotcheckError {}
