import { lstatSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder } from "../../hosts/reaper.ts";
import { removeFolder } from "../../hosts/remove-folder.ts";
import { URI_PLACEHOLDER } from "../../model/placeholders.ts";
import { layerVariables } from "../../storage/s3-layer/environment.ts";
import { type LayerObject, openS3Layer, type S3Layer, type S3LayerOptions } from "../../storage/s3-layer/layer.ts";
import { madeUpIdentity } from "../../storage/s3-layer/made-up-keys.ts";
import { serviceEndpointsIn } from "../../storage/s3-layer/service-endpoints.ts";
import { Upstream } from "../../storage/s3-layer/upstream.ts";
import { locationIn } from "../../storage/s3-layer/upstream-settings.ts";
import { mentions } from "../options.ts";
import { environmentOf } from "../run/environment.ts";
import type { Plugin } from "../run/plugin.ts";
import type { Listing } from "./listing.ts";
import { isObject, partOf } from "./state.ts";

const OWN_BUCKET = "spotcheck-sweep";

/** What `{checkpoint_uri}` becomes. It exists only in the runs' layers. */
export const CHECKPOINT_URI = `s3://${OWN_BUCKET}/checkpoints`;

/** What a run has of AWS besides its S3: the user's credentials and other services, or made-up keys and nothing. */
type Beyond = Pick<S3LayerOptions, "otherServices"> & { variables: Record<string, string> };

/** S3 as a medium: each run reads the user's through a layer that keeps its writes and deletes to itself. */
export const objects: Plugin = async ({ options, store, scratch }) => {
  const env = environmentOf(options);
  const upstream = options.sealed ? undefined : new Upstream(env);
  const reachesAws =
    upstream && options.network === "all" && (!mentions(options, URI_PLACEHOLDER) || (await upstream.hasCredentials()));
  const { variables, otherServices }: Beyond = reachesAws
    ? await realServices(env, upstream)
    : { variables: await madeUpIdentity(env, scratchFolder("aws", scratch)) };
  const settings = { upstream, privateBuckets: [OWN_BUCKET], otherServices };
  return {
    async attach({ state, hooks }) {
      const folder = scratchFolder("objects", scratch);
      const initial = new Map<string, LayerObject | "deleted">();
      for (const [uri, entry] of partOf(state, isObject)) {
        const file = join(folder, `restored-${initial.size}`);
        if (entry.type === "file") await store.restoreFile(entry, file);
        initial.set(uri, entry.type === "file" ? { file, headers: entry.headers ?? {} } : "deleted");
      }
      const layer = await openS3Layer({ ...settings, ...hooks, folder: join(folder, "written"), initial });
      return {
        env: { ...variables, ...layerVariables(layer.endpoint, env) },
        ports: [Number(new URL(layer.endpoint).port)],
        list: (earlier) => new Map([...earlier, ...listingOf(layer)]),
        read: layer.read,
        readOfUser: layer.readUpstream,
        release: () => layer.close().finally(() => removeFolder(folder)),
      };
    },
    close: () => upstream?.close(),
  };
};

async function realServices(env: NodeJS.ProcessEnv, upstream: Upstream): Promise<Beyond> {
  const { shared, variables } = await serviceEndpointsIn(env);
  const { region } = await locationIn(env);
  // With this, spotcheck_private_s3.py sends botocore's other calls past the layer.
  if (!shared) variables.SPOTCHECK_REACHES_AWS = "1";
  return { variables, otherServices: { shared, region, credentials: () => upstream.credentials() } };
}

function listingOf(layer: S3Layer): Listing {
  const inOrder = [...layer.objects].sort(([a], [b]) => (a < b ? -1 : 1));
  return new Map(
    inOrder.map(([uri, object]) => [
      uri,
      object === "deleted" ? object : { ...object, stats: lstatSync(object.file, { bigint: true }) },
    ]),
  );
}
