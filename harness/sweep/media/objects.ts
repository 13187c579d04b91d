import { lstatSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder } from "../../hosts/reaper.ts";
import { removeFolder } from "../../hosts/remove-folder.ts";
import { URI_PLACEHOLDER } from "../../model/placeholders.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import { layerVariables } from "../../storage/s3-layer/environment.ts";
import { type LayerObject, openS3Layer, type S3Layer, type S3LayerOptions } from "../../storage/s3-layer/layer.ts";
import { madeUpIdentity } from "../../storage/s3-layer/made-up-keys.ts";
import { serviceEndpointsIn } from "../../storage/s3-layer/service-endpoints.ts";
import { Upstream } from "../../storage/s3-layer/upstream.ts";
import { locationIn } from "../../storage/s3-layer/upstream-settings.ts";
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

/** What a run has of AWS besides its S3: the user's credentials and other services, or made-up keys and nothing. */
type Beyond = Pick<S3LayerOptions, "otherServices"> & { variables: Record<string, string> };

/** The S3 half of a medium: each run reads the user's S3 through a layer that keeps its writes and deletes to itself. */
export class Objects {
  private constructor(
    private readonly store: StateStore,
    private readonly scratch: string,
    private readonly env: NodeJS.ProcessEnv,
    private readonly upstream: Upstream | undefined,
    private readonly beyond: Beyond,
  ) {}

  static async open(options: SweepOptions, store: StateStore, scratch: string): Promise<Objects> {
    const env = environmentOf(options);
    const upstream = options.sealed ? undefined : new Upstream(env);
    const reachesAws =
      upstream &&
      options.network === "all" &&
      (!mentions(options, URI_PLACEHOLDER) || (await upstream.hasCredentials()));
    const beyond = reachesAws
      ? await realServices(env, upstream)
      : { variables: await madeUpIdentity(env, scratchFolder("aws", scratch)) };
    return new Objects(store, scratch, env, upstream, beyond);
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
    const { upstream, env, beyond } = this;
    const layer = await openS3Layer({
      folder: join(folder, "written"),
      initial,
      upstream,
      privateBuckets: [OWN_BUCKET],
      otherServices: beyond.otherServices,
      ...hooks,
    });
    return {
      layer,
      env: { ...beyond.variables, ...layerVariables(layer.endpoint, env) },
      list: () => listingOf(layer),
      release: () => layer.close().finally(() => removeFolder(folder)),
    };
  }

  close(): void {
    this.upstream?.close();
  }
}

async function realServices(env: NodeJS.ProcessEnv, upstream: Upstream): Promise<Beyond> {
  const { shared, variables } = await serviceEndpointsIn(env);
  const { region } = await locationIn(env);
  // With this, spotcheck_private_s3.py sends botocore's other calls past the layer.
  if (!shared) variables.SPOTCHECK_REACHES_AWS = "1";
  return { variables, otherServices: { shared, region, credentials: () => upstream.credentials() } };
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
