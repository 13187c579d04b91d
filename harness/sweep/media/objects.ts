import { lstatSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder } from "../../hosts/reaper.ts";
import { removeFolder } from "../../hosts/remove-folder.ts";
import { URI_PLACEHOLDER } from "../../model/placeholders.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import { layerVariables } from "../../storage/s3-layer/environment.ts";
import { type LayerObject, openS3Layer, type S3Layer, type S3LayerOptions } from "../../storage/s3-layer/layer.ts";
import { Upstream } from "../../storage/s3-layer/upstream.ts";
import { mentions } from "../options.ts";
import { environmentOf } from "../run/starters.ts";
import type { Listing } from "./listing.ts";
import { isObject, type State } from "./state.ts";
import type { StateStore } from "./state-store.ts";

const OWN_BUCKET = "spotcheck-sweep";

/** What `{checkpoint_uri}` becomes. It exists only in the runs' layers. */
export const CHECKPOINT_URI = `s3://${OWN_BUCKET}/checkpoints`;

export type ObjectHooks = Pick<S3LayerOptions, "processes" | "onChange">;

export interface ObjectSlot {
  layer: S3Layer;
  env: Record<string, string>;
  list(): Listing;
  release(): Promise<void>;
}

/** The S3 half of a medium: each run reads the user's S3 through a layer that keeps its writes and deletes to itself. */
export class Objects {
  private constructor(
    private readonly store: StateStore,
    private readonly scratch: string,
    private readonly env: NodeJS.ProcessEnv,
    private readonly upstream: Upstream | undefined,
    /** There is no AWS behind the layer, so the program needs credentials that are made up. */
    private readonly isAlone: boolean,
  ) {}

  static async open(options: SweepOptions, store: StateStore, scratch: string): Promise<Objects> {
    const env = environmentOf(options);
    const upstream = options.sealed ? undefined : new Upstream(env);
    const isAlone = !upstream || (mentions(options, URI_PLACEHOLDER) && !(await upstream.hasCredentials()));
    return new Objects(store, scratch, env, upstream, isAlone);
  }

  async restore(state: State, hooks: ObjectHooks): Promise<ObjectSlot> {
    const folder = scratchFolder("objects", this.scratch);
    const initial = new Map<string, LayerObject | "deleted">();
    for (const [uri, entry] of state) {
      if (!isObject(uri)) continue;
      const file = join(folder, `restored-${initial.size}`);
      if (entry.type === "file") await this.store.restoreFile(entry, file);
      initial.set(uri, entry.type === "file" ? { file, headers: entry.headers ?? {} } : "deleted");
    }
    const { upstream, env, isAlone } = this;
    const layer = await openS3Layer({
      folder: join(folder, "written"),
      initial,
      upstream,
      privateBuckets: [OWN_BUCKET],
      ...hooks,
    });
    return {
      layer,
      env: layerVariables(layer.endpoint, env, { isAlone }),
      list: () => listingOf(layer),
      release: () => layer.close().finally(() => removeFolder(folder)),
    };
  }

  close(): void {
    this.upstream?.close();
  }
}

function listingOf({ objects }: S3Layer): Listing {
  const inOrder = [...objects].sort(([a], [b]) => (a < b ? -1 : 1));
  return new Map(
    inOrder.map(([uri, object]) => [
      uri,
      object === "deleted" ? object : { ...object, stats: lstatSync(object.file, { bigint: true }) },
    ]),
  );
}
