import { basename } from "node:path";
import { z } from "zod";
import { digestOfFile } from "../base/digest.ts";
import { messageOf } from "../base/errors.ts";
import { shippedFile } from "../base/package-files.ts";
import { fingerprintSchema } from "../history/events.ts";
import { runTool } from "./process.ts";

/** Of one run. */
export const MOST_SAVES_READ = 256;
/** So many paths fit on any command line. */
const FILES_AT_A_TIME = 100;

const summarySchema = z.object({ values: z.array(fingerprintSchema), failure: z.string().optional() });

export type SaveSummary = z.output<typeof summarySchema>;

const contentsSchema = z.object({
  keys: z.array(z.object({ key: z.string(), mark: z.string(), isDistinct: z.boolean(), sample: z.array(z.number()) })),
  /** Nothing in it was left unread. */
  isWhole: z.boolean(),
});

export type SaveContents = z.output<typeof contentsSchema>;

/** Reads checkpoint files key by key, in the program's own interpreter. Sound restarts mostly write the same bytes. */
export class SaveReader {
  readonly #byContent = new Map<string, SaveSummary>();

  constructor(
    private readonly python: string,
    private readonly env: NodeJS.ProcessEnv,
  ) {}

  /** One summary for each file, in order. A file that cannot be parsed has a `failure`, and one value for its bytes. */
  async read(files: string[]): Promise<SaveSummary[]> {
    const saves: Save[] = [];
    for (const file of files) saves.push(await saveAt(file));
    const unknown = [...new Map(saves.map((save) => [save.key, save])).values()].filter(
      ({ key }) => !this.#byContent.has(key),
    );
    while (unknown.length > 0) {
      const batch = unknown.splice(0, FILES_AT_A_TIME);
      const summaries = await this.#summarise(batch);
      for (const [index, { key }] of batch.entries()) this.#byContent.set(key, summaries[index] as SaveSummary);
    }
    return saves.map(({ key }) => this.#byContent.get(key) as SaveSummary);
  }

  /** Each tensor and number of these files by its content, so that a live value can be found among them. */
  async contentsOf(files: string[]): Promise<SaveContents[]> {
    const read = await this.#run("contents.py", "keys", files).catch(() => []);
    return files.map((_, index) => contentsSchema.safeParse(read[index]).data ?? { keys: [], isWhole: false });
  }

  /** The script prints a JSON object for each file, which begins with this field. */
  async #run(script: string, firstField: string, files: string[]): Promise<unknown[]> {
    const command = [this.python, "-B", shippedFile(`python/saves/${script}`), ...files];
    const printed = await runTool(command, { env: this.env });
    // A long line arrives in pieces.
    const lines = printed.replaceAll("\n", "").split(new RegExp(`(?=\\{"${firstField}":)`));
    return lines.slice(-files.length).map((line) => JSON.parse(line));
  }

  async #summarise(saves: Save[]): Promise<SaveSummary[]> {
    try {
      const read = await this.#run(
        "read.py",
        "values",
        saves.map(({ file }) => file),
      );
      return saves.map((_, index) => summarySchema.parse(read[index]));
    } catch (error) {
      const failure = messageOf(error).slice(0, 200);
      return saves.map(({ digest }) => ({
        values: digest ? [{ name: "", kind: "bytes", digest: digest.slice(0, 8), count: 1, size: 0, sketch: [] }] : [],
        failure,
      }));
    }
  }
}

interface Save {
  file: string;
  digest?: string;
  /** Files with one key have one summary. */
  key: string;
}

/** SQLite keeps its newest rows in a log beside the file, and a shard's keys go by its name. */
async function saveAt(file: string): Promise<Save> {
  const digestOf = (path: string) => digestOfFile(path).catch(() => undefined);
  const digest = await digestOf(file);
  const context = file.endsWith(".distcp") ? basename(file) : await digestOf(`${file}-wal`);
  return { file, digest, key: `${digest ?? file} ${context}` };
}
