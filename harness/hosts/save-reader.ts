import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { basename } from "node:path";
import { createInterface } from "node:readline";
import { z } from "zod";
import { messageOf } from "../base/errors.ts";
import { shippedFile } from "../base/package-files.ts";
import { fingerprintSchema } from "../history/events.ts";
import { runTool } from "./process.ts";
import { newSocketPath } from "./reaper.ts";

/** Of one run. */
export const MOST_SAVES_READ = 256;
/** A reader that dies takes the results of so many files with it. */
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
  /** They are kept, since importing what a format needs may take longer than a restart. */
  readonly #idle: ReaderProcess[] = [];

  constructor(
    private readonly python: string,
    private readonly env: NodeJS.ProcessEnv,
    /** Ends what is being read, whose summary is then that of a file that could not be parsed. */
    private readonly signal?: AbortSignal,
  ) {}

  /**
   * One summary for each file, in order. A file that cannot be parsed has a `failure`, and one value for its bytes.
   * `knownNames` has the `nameOfWhole` of files that need not be hashed.
   */
  async read(files: string[], knownNames?: ReadonlyMap<string, string | undefined>): Promise<SaveSummary[]> {
    const saves: Save[] = [];
    for (const file of files) saves.push(await saveAt(file, knownNames?.get(file)));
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
    const read = await this.#ask("contents", files).catch(() => []);
    return files.map((_, index) => contentsSchema.safeParse(read[index]).data ?? { keys: [], isWhole: false });
  }

  /** Ends its processes. It starts others if it is used again. */
  async close(): Promise<void> {
    await Promise.all(this.#idle.splice(0).map((reader) => reader.close()));
  }

  async #ask(way: "summary" | "contents", files: string[]): Promise<unknown[]> {
    const reader = this.#idle.pop() ?? (await startReader(this.python, this.env, this.signal));
    const results = await reader.ask([way, files]);
    this.#idle.push(reader);
    return results;
  }

  async #summarise(saves: Save[]): Promise<SaveSummary[]> {
    try {
      const read = await this.#ask(
        "summary",
        saves.map(({ file }) => file),
      );
      return saves.map((_, index) => summarySchema.parse(read[index]));
    } catch (error) {
      const failure = messageOf(error).slice(0, 200);
      return saves.map(({ content }) => ({
        values: content
          ? [{ name: "", kind: "bytes", digest: content.slice(0, 8), count: 1, size: 0, sketch: [] }]
          : [],
        failure,
      }));
    }
  }
}

type ReaderProcess = Awaited<ReturnType<typeof startReader>>;

async function startReader(python: string, env: NodeJS.ProcessEnv, signal?: AbortSignal) {
  const path = newSocketPath();
  const server = createServer().listen(path);
  const ended = runTool([python, "-B", shippedFile("python/saves/read.py"), path], { env, signal });
  const died = ended.then(() => Promise.reject(new Error("The reader of saves ended early.")));
  const [socket] = (await Promise.race([once(server, "connection"), died]).finally(() => server.close())) as [Socket];
  const lines = createInterface({ input: socket });
  // Its exit says why.
  lines.on("error", () => {});
  return {
    async ask(question: unknown): Promise<unknown[]> {
      const answer = new Promise<string>((resolve) => lines.once("line", resolve));
      socket.write(`${JSON.stringify(question)}\n`);
      return JSON.parse(await Promise.race([answer, died]));
    },
    async close(): Promise<void> {
      socket.destroy();
      await ended.catch(() => {});
    },
  };
}

interface Save {
  file: string;
  content?: string;
  /** Files with one key have one summary. */
  key: string;
}

/** SQLite keeps its newest rows in a log beside the file, and a shard's keys go by its name. */
async function saveAt(file: string, knownName?: string): Promise<Save> {
  const { nameOfFile } = await import("../base/content-names.ts");
  const nameOf = (path: string) => nameOfFile(path).catch(() => undefined);
  const content = knownName ?? (await nameOf(file));
  const context = file.endsWith(".distcp") ? basename(file) : await nameOf(`${file}-wal`);
  return { file, content, key: `${content ?? file} ${context}` };
}
