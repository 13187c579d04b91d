import { dirname, join } from "node:path";
import type { EventBody } from "../../history/events.ts";
import { scratchFolder } from "../../hosts/reaper.ts";
import type { RunEnd, Runner, RunRequest } from "../../hosts/runner.ts";
import { machineAddresses } from "../../hosts/world.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import type { Plugin, RunToAttach } from "../run/plugin.ts";
import { schedulerOf } from "../schedulers/schedulers.ts";
import { bucketMounts } from "./bucket-mounts.ts";
import type { FolderSlot, Protection, Restoring } from "./folders/folders.ts";
import { cannotProtect, openFolders } from "./folders/open.ts";
import { filesIn, type Listing, stampOfAll } from "./listing.ts";
import { objects } from "./objects.ts";
import { rootIn, shortLinkTo } from "./root.ts";
import { type Entry, isObject, type State } from "./state.ts";
import { type Since, StateStore } from "./state-store.ts";

/** The kinds of storage that a run has beside its folders, or laid over them. */
const MEDIA: Plugin[] = [objects, bucketMounts];

/** Where a sweep's runs take place. Every run sees the same paths, since checkpoints often hold them. */
export interface Places {
  /** The checkpoint folder and the working folder, as the program sees them. */
  location: string;
  workingFolder: string;
  /** The parent of what `{checkpoint_dir}` becomes. */
  root: string;
  scratch: string;
  /** The part of `scratch` that runs can write to. */
  exchange: string;
  protection: Protection;
  /** `guarded` is the real network, in which a tracer refuses connections. */
  network: "private" | "guarded" | "real";
}

/** One run's share of the media. */
export interface Slot extends Pick<FolderSlot, "world" | "shares" | "isSaved" | "listOthers" | "release"> {
  readonly env: Record<string, string>;
  amend(request: RunRequest): RunRequest;
  list(): Listing;
  /** What was looked at when the state was last taken. */
  lastListing(): Listing;
  listShipped(): Listing;
  /** No state of it has a file that is half written. */
  readonly keepsWholeFiles: boolean;
  account(): EventBody[];
  /** The state as it is now. */
  record(since?: Since): State;
  /** The same with all that the run left elsewhere, where that could be part of its checkpoint. */
  recordWithElsewhere(isWorthIt: (bytesThere: number) => boolean): State | undefined;
  /** The beginning of a recorded file. */
  head(entry: Entry | undefined): Buffer;
  /** Changes whenever the state does. */
  stamp(): string;
  /** The restored files and objects that the run read, if that can be told. */
  filesRead(end: RunEnd): string[] | undefined;
  /** The user's own objects that it read. */
  objectsRead(): string[];
}

export type Media = Awaited<ReturnType<typeof openMedia>>;

/** All that a program may keep its checkpoints in. A replay gives the `root` that was recorded. */
export async function openMedia(
  options: SweepOptions,
  given: Pick<Places, "scratch" | "exchange"> & { root?: string; needsRealFolder?: boolean },
  starting: Promise<Runner>,
) {
  const { scratch, exchange } = given;
  const scheduler = schedulerOf(options);
  const store = new StateStore(scratchFolder("chunks", scratch));
  const sweep = { options, store, scratch, exchange, runner: starting };
  const plugins = await Promise.all([...MEDIA, ...scheduler.plugins].map((open) => open(sweep)));
  const runner = await starting;
  const root = given.root ?? ((runner.isolates && scheduler.root) || rootIn(scratch));
  const layout = { options, store, scratch, exchange, root, schedulersRoot: scheduler.root };
  const folders = await openFolders(layout, runner, given.needsRealFolder);
  const closed = runner.hasPrivateNetworks ? "private" : runner.traces ? "guarded" : undefined;
  if (options.network === "none" && !closed && !options.unprotected) throw cannotProtect("the network");
  const network = (options.network === "none" && closed) || "real";
  const { location, workingFolder, protection } = folders;
  const places: Places = { location, workingFolder, root, scratch, exchange, protection, network };
  const temporary = shortLinkTo(join(root, "tmp"), scratch);

  /** Gives one run a state to begin with. */
  async function restore(run: Omit<RunToAttach, "root">, how: Restoring): Promise<Slot> {
    const { state } = run;
    const local = await folders.restore(state, how);
    const attach = plugins.map((plugin) => plugin.attach({ ...run, root: { real: local.root, seen: root } }));
    const attached = await Promise.all(attach);
    const all = <Item>(of: (each: (typeof attached)[number]) => Iterable<Item> | undefined) =>
      attached.flatMap((each) => [...(of(each) ?? [])]);
    const list = () => attached.reduce((earlier, each) => each.list?.(earlier) ?? earlier, local.listState());
    /** Where this process finds the files of each folder of the state. */
    const realFolders = new Map<string, string>();
    let listing: Listing = new Map();
    const listAndNoteFolders = () => {
      listing = list();
      realFolders.clear();
      for (const [path, listed] of listing) {
        if (listed === "deleted" || isObject(path)) continue;
        if (listed.stats.isDirectory()) realFolders.set(path, listed.file);
        else if (!realFolders.has(dirname(path))) realFolders.set(dirname(path), dirname(listed.file));
      }
      return listing;
    };
    const { published } = attached.find((each) => each.published) ?? {};
    const reach = { isPrivate: network === "private", ports: all(({ ports }) => ports), addresses: machineAddresses() };
    const env = { PWD: workingFolder, ...local.env, ...(local.hasTemporary && { TMPDIR: temporary }) };
    return {
      ...local,
      env: Object.assign(env, ...attached.map((each) => each.env)),
      amend(plain) {
        const request: RunRequest = { ...plain, ...local.world, network: network === "real" ? undefined : reach };
        return attached.reduce((earlier, each) => each.amend?.(earlier) ?? earlier, request);
      },
      list,
      lastListing: () => listing,
      listShipped: () => new Map(all((each) => each.listShipped?.())),
      keepsWholeFiles: Boolean(published),
      account: () => all((each) => each.account?.()),
      record(since) {
        // A file may have been written anew since it was last in a state.
        if (published)
          return store.take(() => published(listAndNoteFolders()), since && { ...since, keptBytes: false });
        const touched = since && store.takeTouched(since, realFolders);
        listing = touched?.listing ?? listing;
        return touched?.state ?? store.take(listAndNoteFolders, since);
      },
      recordWithElsewhere: (isWorthIt) => {
        const there = local.listElsewhere?.();
        return there && isWorthIt([...filesIn(there).values()].reduce((sum, { stats }) => sum + Number(stats.size), 0))
          ? store.take(() => new Map([...list(), ...there]))
          : undefined;
      },
      head: (entry) => store.head(entry),
      stamp() {
        try {
          return stampOfAll(list());
        } catch {
          return "changing";
        }
      },
      filesRead: ({ reads }) =>
        reads && [...reads, ...all(({ read }) => read)].filter((path) => state.get(path)?.type === "file"),
      objectsRead: () => all(({ readOfUser }) => readOfUser),
      release: async (end) =>
        void (await Promise.all(attached.map((each) => each.release?.())).finally(() => local.release(end))),
    };
  }

  async function close() {
    for (const plugin of plugins) plugin.close?.();
    return (await folders.close?.()) ?? [];
  }
  const { afterLauncher } = plugins.find((plugin) => plugin.afterLauncher) ?? {};
  return { places, store, restore, close, afterLauncher, forImports: () => folders.forImports() };
}
