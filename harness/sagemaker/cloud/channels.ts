import { basename } from "node:path/posix";
import { InputError } from "../../base/errors.ts";
import { downloadObjects } from "../../storage/folders.ts";
import { parseS3Uri } from "../../storage/locations.ts";
import { holdsAny, listAll } from "../../storage/storage.ts";
import type { ChannelRequest } from "./create-request.ts";
import type { Platform } from "./platform.ts";

async function locate(uri: string, platform: Platform) {
  const { bucket, key } = parseS3Uri(uri);
  return { bucket: await platform.storage(`s3://${bucket}`), prefix: key };
}

export async function hasObjects(uri: string, platform: Platform): Promise<boolean> {
  const { bucket, prefix } = await locate(uri, platform);
  return holdsAny(bucket, prefix);
}

/** Copies a channel into one folder for each host that receives it. */
export async function downloadChannel(channel: ChannelRequest, folders: string[], platform: Platform): Promise<void> {
  const { S3DataSource: source, FileSystemDataSource: fileSystem } = channel.DataSource;
  if (!source)
    throw new InputError(
      `The local cloud cannot mount the ${fileSystem?.FileSystemType} file system ${fileSystem?.FileSystemId} for the channel ${channel.ChannelName}. For local runs, upload a sample to S3 and give that instead.`,
    );
  const { bucket, prefix } = await locate(source.S3Uri, platform);
  const objects = await listAll(bucket, prefix);
  const sharded = source.S3DataDistributionType === "ShardedByS3Key";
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
