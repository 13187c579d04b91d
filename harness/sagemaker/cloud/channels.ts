import { basename } from "node:path/posix";
import { downloadObjects } from "../../storage/folders.ts";
import { parseS3Uri } from "../../storage/locations.ts";
import { holdsAny, listAll } from "../../storage/storage.ts";
import type { ChannelRequest } from "./create-request.ts";
import type { Platform } from "./platform.ts";

async function locate({ DataSource }: ChannelRequest, platform: Platform) {
  const { bucket, key } = parseS3Uri(DataSource.S3DataSource.S3Uri);
  return { bucket: await platform.storage(`s3://${bucket}`), prefix: key };
}

export async function hasObjects(channel: ChannelRequest, platform: Platform): Promise<boolean> {
  const { bucket, prefix } = await locate(channel, platform);
  return holdsAny(bucket, prefix);
}

/** Copies a channel into one folder for each host that receives it. */
export async function downloadChannel(channel: ChannelRequest, folders: string[], platform: Platform): Promise<void> {
  const { bucket, prefix } = await locate(channel, platform);
  const objects = await listAll(bucket, prefix);
  const sharded = channel.DataSource.S3DataSource.S3DataDistributionType === "ShardedByS3Key";
  for (const [host, folder] of folders.entries()) {
    const share = sharded ? objects.filter((_, index) => index % folders.length === host) : objects;
    await downloadObjects(bucket, share, folder, (key) => localName(key, prefix));
  }
}

// The URI is a plain key prefix: `data/train` also selects `data/train2/x`, which keeps its own folder.
function localName(key: string, prefix: string): string {
  if (key === prefix) return basename(key);
  return key.slice(key[prefix.length] === "/" ? prefix.length + 1 : prefix.lastIndexOf("/") + 1);
}
