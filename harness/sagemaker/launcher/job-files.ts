// What a job left in S3: its checkpoints, its model and its other output.
import { mkdir } from "node:fs/promises";
import { join, posix } from "node:path";
import { extract, type ReadEntry } from "tar";
import { messageOf } from "../../base/errors.ts";
import { formatBytes } from "../../base/wording.ts";
import type { EventBody, EventOf } from "../../history/events.ts";
import { scratchFolder } from "../../hosts/reaper.ts";
import { removeFolder } from "../../hosts/remove-folder.ts";
import { MOST_SAVES_READ, SaveReader, type SaveSummary } from "../../hosts/save-reader.ts";
import { downloadObjects } from "../../storage/folders.ts";
import { listAll, type Storage } from "../../storage/storage.ts";
import { digestOfLink, digestsUnder, type FileDigest } from "../contract/file-digests.ts";
import { CHECKPOINT_PATH, MODEL_PATH, OUTPUT_DATA_PATH, PROBE_NOTES } from "../contract/tree.ts";
import type { Backend } from "./backend.ts";

/** For each of the three. Every job pays for these downloads, whether or not it is then compared. */
const LIMITS = { bytes: 2 ** 30, files: 10_000 };

/** By their names in S3. */
const UPLOADS = [
  { name: "model", path: MODEL_PATH, flags: { isShipped: true } },
  { name: "output", path: OUTPUT_DATA_PATH, flags: {} },
];

type Start = Pick<EventOf<"attempt-started">, "at" | "attempt" | "restoredFiles">;
type Why = Pick<EventOf<"file-unread">, "because" | "detail">;

class Unread extends Error {
  constructor(readonly why: Why) {
    super(why.detail);
  }
}

/** Reads the files of a job's last attempt into events. */
export class JobFiles {
  #reader?: SaveReader;

  constructor(
    private readonly start: Start,
    private readonly backend: Pick<Backend, "python">,
    private readonly limits = LIMITS,
  ) {}

  /** `output` is the job's own folder under its `S3OutputPath`. */
  async uploads(output: Storage): Promise<EventBody[]> {
    const events: EventBody[][] = [];
    for (const { name, path, flags } of UPLOADS)
      events.push(
        await this.#orUnread(path, async (folder) => {
          const all = await this.#fetch(output, name, folder);
          const files = all.filter(({ key }) => posix.join(name, key) !== `output/${PROBE_NOTES}`);
          const summaries = await this.#summarise(files.slice(0, MOST_SAVES_READ));
          const common = {
            type: "artifact",
            attempt: this.start.attempt,
            written: true,
            inState: false,
            ...flags,
          } as const;
          return files.map(({ key, digest }) => ({
            ...common,
            path: `${path}/${key}`,
            digest,
            ...keysOf(summaries.get(key)),
          }));
        }),
      );
    return events.flat();
  }

  /** Those that the attempt wrote are read key by key, and the newest come first. */
  checkpoints(storage: Storage): Promise<EventBody[]> {
    const { attempt, at, restoredFiles } = this.start;
    return this.#orUnread(CHECKPOINT_PATH, async (folder) => {
      const all = (await listAll(storage)).sort((a, b) => b.modifiedAt - a.modifiedAt);
      let bytes = 0;
      const newest = all.filter(({ size }, index) => {
        bytes += size;
        return bytes <= this.limits.bytes && index < MOST_SAVES_READ;
      });
      await downloadObjects(storage, newest, folder());
      const files = await digestsUnder(folder());
      const written = new Set(
        all.flatMap(({ key, modifiedAt }) => (restoredFiles === 0 || modifiedAt > at ? key : [])),
      );
      const summaries = await this.#summarise(files.filter(({ key }) => written.has(key)));

      const why = newest.length < MOST_SAVES_READ ? this.#tooLarge() : tooMany(MOST_SAVES_READ);
      const rest = all.slice(newest.length).map(({ key }) => `${CHECKPOINT_PATH}/${key}`);
      const unread = rest.length > MOST_SAVES_READ ? [CHECKPOINT_PATH] : rest;
      return [
        ...[...summaries].map(([path, summary]): EventBody => ({ type: "save-read", attempt, path, ...summary })),
        ...files.map(({ key, digest }): EventBody => {
          const path = `${CHECKPOINT_PATH}/${key}`;
          return { type: "artifact", attempt, path, digest, written: written.has(key), inState: true };
        }),
        ...unread.map((path): EventBody => ({ type: "file-unread", attempt, path, ...why })),
      ];
    });
  }

  /** The files of `NAME.tar.gz`, or of the folder `NAME` where the job asked for no compression. */
  async #fetch(output: Storage, name: string, folder: () => string): Promise<FileDigest[]> {
    const archive = `${name}.tar.gz`;
    const objects = (await listAll(output, name)).filter(({ key }) => key === archive || key.startsWith(`${name}/`));
    if (objects.length === 0) return [];
    if (objects.length > this.limits.files) throw new Unread(tooMany(this.limits.files));
    if (objects.reduce((sum, { size }) => sum + size, 0) > this.limits.bytes) throw new Unread(this.#tooLarge());
    await downloadObjects(output, objects, folder());
    const into = join(folder(), name);
    const links = objects.some(({ key }) => key === archive) ? await this.#unpack(join(folder(), archive), into) : [];
    return [...(await digestsUnder(into)), ...links];
  }

  /** Writes only files and folders, inside `into` and within the limits. Returns the links, which are not made. */
  async #unpack(file: string, into: string): Promise<FileDigest[]> {
    const links: FileDigest[] = [];
    const seen = { bytes: 0, files: 0 };
    const isWithinLimits = () => seen.bytes <= this.limits.bytes && seen.files <= this.limits.files;
    const filter = (path: string, entry: unknown) => {
      const { type, size, linkpath = "" } = entry as ReadEntry;
      seen.bytes += size;
      seen.files++;
      if (!isWithinLimits()) return false;
      if (type === "SymbolicLink") links.push({ key: posix.normalize(path), digest: digestOfLink(linkpath) });
      return ["File", "OldFile", "ContiguousFile", "Link", "Directory"].includes(type);
    };
    await mkdir(into, { recursive: true });
    await extract({ file, cwd: into, strict: true, preserveOwner: false, filter }).catch((error) => {
      throw error.syscall ? error : new Unread({ because: "unparsed", detail: messageOf(error) });
    });
    if (isWithinLimits()) return links;
    throw new Unread(seen.bytes > this.limits.bytes ? this.#tooLarge() : tooMany(this.limits.files));
  }

  /** By key. Without a Python there are only the digests to go by. */
  async #summarise(all: FileDigest[]): Promise<Map<string, SaveSummary>> {
    const files = all.filter(({ file }) => file);
    if (files.length === 0) return new Map();
    let summaries: SaveSummary[];
    try {
      this.#reader ??= new SaveReader((await this.backend.python()).executable, process.env);
      summaries = await this.#reader.read(files.map(({ file }) => file as string));
    } catch (error) {
      summaries = files.map(() => ({ values: [], failure: messageOf(error).slice(0, 200) }));
    }
    await this.#reader?.close();
    return new Map(files.map(({ key }, index) => [key, summaries[index] as SaveSummary]));
  }

  /** `read` gets a scratch folder only if it asks for one. */
  async #orUnread(path: string, read: (folder: () => string) => Promise<EventBody[]>): Promise<EventBody[]> {
    let folder: string | undefined;
    try {
      return await read(() => (folder ??= scratchFolder("job-files")));
    } catch (error) {
      // The caller may lack the job's permissions.
      const why: Why = error instanceof Unread ? error.why : { because: "no access", detail: messageOf(error) };
      return [{ type: "file-unread", attempt: this.start.attempt, path, ...why, detail: why.detail.slice(0, 300) }];
    } finally {
      if (folder) await removeFolder(folder);
    }
  }

  #tooLarge(): Why {
    return { because: "too large", detail: formatBytes(this.limits.bytes) };
  }
}

const tooMany = (limit: number): Why => ({ because: "too many", detail: `${limit.toLocaleString("en")} files` });

const keysOf = (summary?: SaveSummary) =>
  summary?.values.length && !summary.failure ? { values: summary.values } : {};
