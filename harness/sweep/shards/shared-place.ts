// The folder or S3 prefix through which the machines of a split sweep hand each other their work.
import { readdirSync, readFileSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { basename, join, resolve } from "node:path";
import { deserialize, serialize } from "node:v8";
import { InputError } from "../../base/errors.ts";
import { compiledScript } from "../../base/package-files.ts";
import { scratchFolder } from "../../hosts/reaper.ts";
import { removeFolder } from "../../hosts/remove-folder.ts";
import { openStorage } from "../../storage/open-storage.ts";
import { listAll, type Storage } from "../../storage/storage.ts";
import { digestOf, type FileEntry } from "../media/state.ts";
import { asBytes, reveal, type SecretSlots } from "../replay/secret-slots.ts";

/** No file of the user's has this ending, so none is replaced. */
const ENDING = ".spotcheck";

/** What lies within these is known to be no secret but by its value. */
const asData = { ...asBytes, find: () => [] };

/** A parcel holds the sweep's own data as it is in memory, so only the code that packed it can open it. */
function thisBuild(): string {
  const files = ["history", "judge", "sweep"].flatMap((folder) =>
    readdirSync(compiledScript(folder), { recursive: true, encoding: "utf8" })
      .filter((path) => path.endsWith(".js"))
      .map((path) => join(compiledScript(folder), path)),
  );
  return digestOf(Buffer.concat(files.sort().map((file) => readFileSync(file))));
}

export class SharedPlace {
  readonly #header = `spotcheck parcel ${thisBuild()}\n`;

  private constructor(
    readonly name: string,
    private readonly storage: Storage,
  ) {}

  static async open(name: string, cwd: string): Promise<SharedPlace> {
    const s3 = async () => (await import("../../storage/s3-client.ts")).s3Client({ region: regionOfS3() });
    return new SharedPlace(name, await openStorage(name.includes("://") ? name : resolve(cwd, name), s3));
  }

  async names(): Promise<string[]> {
    const keys = (await listAll(this.storage)).map(({ key }) => key);
    return keys.flatMap((key) => (key.endsWith(ENDING) ? key.slice(0, -ENDING.length) : []));
  }

  async putFile(name: string, write: (file: string) => Promise<void>): Promise<void> {
    await inScratch(async (file) => {
      await write(file);
      await this.storage.upload(file, name + ENDING);
    });
  }

  async takeFile<Result>(name: string, read: (file: string) => Promise<Result>): Promise<Result> {
    const object = await this.storage.stat(name + ENDING);
    if (!object)
      throw new InputError(`${this.name} holds no ${name + ENDING}. Run the same command with --record first.`);
    return inScratch(async (file) => {
      await this.storage.download(object, file);
      return read(file);
    });
  }

  /** The histories that the data refers to travel with it. */
  async putParcel(name: string, data: object, slots: SecretSlots): Promise<void> {
    const paths = new Set(
      partsOf(data)
        .filter(isRun)
        .map(({ path }) => path),
    );
    const histories = new Map([...paths].map((path) => [path, readFileSync(path)]));
    const packed = slots.conceal(serialize({ data, histories }).toString("latin1"), asData);
    await this.putFile(name, (file) => writeFile(file, this.#header + packed, "latin1"));
  }

  /** Returns it with the function that puts its histories into a folder. */
  async takeParcel<Data extends object>(name: string) {
    const text = await this.takeFile(name, (file) => readFile(file, "latin1"));
    if (!text.startsWith(this.#header))
      throw new InputError(
        `${name + ENDING} in ${this.name} is from another version of spotcheck. Install the same one on every machine, and record again.`,
      );
    const bytes = Buffer.from(reveal(text.slice(this.#header.length), asData), "latin1");
    const { data, histories } = opened(bytes, `${name + ENDING} in ${this.name}`) as {
      data: Data;
      histories: Map<string, Buffer>;
    };
    const runs = partsOf(data)
      .filter(isRun)
      .map((run) => ({ run, path: run.path }));
    async function unpackHistories(folder: string): Promise<void> {
      const pathHere = (path: string) => join(folder, `${name}-${basename(path)}`);
      for (const [path, content] of histories) await writeFile(pathHere(path), content);
      for (const { run, path } of runs) run.path = pathHere(path);
    }
    return { data, unpackHistories };
  }
}

/** The client follows a bucket to its own region. */
const regionOfS3 = () => process.env.AWS_REGION ?? process.env.AWS_DEFAULT_REGION ?? "us-east-1";

function opened(bytes: Buffer, where: string): unknown {
  try {
    return deserialize(bytes);
  } catch (cause) {
    throw new InputError(`${where} is damaged, or a SPOTCHECK_SECRET variable is wrong. Copy or make it again.`, {
      cause,
    });
  }
}

async function inScratch<Result>(use: (file: string) => Promise<Result>): Promise<Result> {
  const folder = scratchFolder("parcel");
  return use(join(folder, "file")).finally(() => removeFolder(folder));
}

/** Each object within plain data, once. */
function partsOf(data: object): object[] {
  const parts = new Set([data]);
  for (const part of parts) {
    const members = part instanceof Map || part instanceof Set ? part.values() : Object.values(part);
    for (const member of members) if (typeof member === "object" && member !== null) parts.add(member);
  }
  return [...parts];
}

/** A history, or the trace of one. */
const isRun = (part: object): part is { path: string } => "path" in part && ("events" in part || "curves" in part);

/** The files of every state within plain data. */
export const filesWithin = (data: object): FileEntry[] =>
  partsOf(data).filter((part): part is FileEntry => "chunks" in part);
