import { z } from "zod";
import { digestOfFile } from "../base/digest.ts";
import { messageOf } from "../base/errors.ts";
import { shippedFile } from "../base/package-files.ts";
import { fingerprintSchema } from "../history/events.ts";
import { runTool } from "./process.ts";

/** Of one run. */
export const MOST_SAVES_READ = 256;

const summarySchema = z.object({ values: z.array(fingerprintSchema), failure: z.string().optional() });

export type SaveSummary = z.output<typeof summarySchema>;

/** Reads checkpoint files key by key, in the program's own interpreter. Sound restarts mostly write the same bytes. */
export class SaveReader {
  readonly #byContent = new Map<string, SaveSummary>();

  constructor(
    private readonly python: string,
    private readonly env: NodeJS.ProcessEnv,
  ) {}

  /** One summary for each file, in order. A file that cannot be read has a `failure`. */
  async read(files: string[]): Promise<SaveSummary[]> {
    const digests: string[] = [];
    for (const file of files) digests.push(await digestOfFile(file).catch(() => file));
    const unknown = new Map(
      digests.flatMap((digest, index) => (this.#byContent.has(digest) ? [] : [[digest, files[index] as string]])),
    );
    const summaries = unknown.size > 0 ? await this.#summarise([...unknown.values()]) : [];
    for (const [index, digest] of [...unknown.keys()].entries())
      this.#byContent.set(digest, summaries[index] as SaveSummary);
    return digests.map((digest) => this.#byContent.get(digest) as SaveSummary);
  }

  async #summarise(files: string[]): Promise<SaveSummary[]> {
    try {
      const printed = await runTool([this.python, "-B", shippedFile("python/saves/read.py"), ...files], {
        env: this.env,
      });
      const lines = printed.trim().split("\n").slice(-files.length);
      return files.map((_, index) => summarySchema.parse(JSON.parse(lines[index] ?? "")));
    } catch (error) {
      return files.map(() => ({ values: [], failure: messageOf(error).slice(0, 200) }));
    }
  }
}
