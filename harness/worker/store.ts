import { createReadStream, createWriteStream } from "node:fs";
import { copyFile, mkdir, readFile, rename, stat, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { fileURLToPath } from "node:url";

/** The little that a worker needs of storage. It travels into jobs alone, so it cannot use the harness's. */
export interface Store {
  remote: boolean;
  read(key: string): Promise<string | undefined>;
  write(key: string, content: string | Buffer): Promise<void>;
  upload(file: string, key: string): Promise<void>;
  download(key: string, file: string): Promise<void>;
}

export const openStore = (uri: string): Store =>
  uri.startsWith("s3://") ? s3Store(uri) : folderStore(fileURLToPath(uri));

function folderStore(root: string): Store {
  const publish = async (key: string, fill: (partial: string) => Promise<void>) => {
    const [path, partial] = [join(root, key), join(root, `${key}.${process.pid}.spotcheck-partial`)];
    await mkdir(dirname(path), { recursive: true });
    await fill(partial);
    await rename(partial, path);
  };
  return {
    remote: false,
    read: (key) =>
      readFile(join(root, key), "utf8").catch((error) => (error.code === "ENOENT" ? undefined : Promise.reject(error))),
    write: (key, content) => publish(key, (partial) => writeFile(partial, content)),
    upload: (file, key) => publish(key, (partial) => copyFile(file, partial)),
    download: (key, file) => copyFile(join(root, key), file),
  };
}

const BUFFERED_BYTES = 16 * 2 ** 20;

function s3Store(uri: string): Store {
  // `require`, unlike `import`, also looks in NODE_PATH, where an image keeps its global packages.
  const sdk: typeof import("@aws-sdk/client-s3") = createRequire(import.meta.url)("@aws-sdk/client-s3");
  const forcePathStyle = Boolean(process.env.AWS_ENDPOINT_URL_S3 ?? process.env.AWS_ENDPOINT_URL);
  const client = new sdk.S3Client({
    forcePathStyle,
    followRegionRedirects: true,
    requestChecksumCalculation: "WHEN_REQUIRED",
  });
  const [Bucket, ...prefix] = uri.slice("s3://".length).split("/");
  const address = (key: string) => ({ Bucket, Key: [...prefix, key].join("/") });
  const get = async (key: string) => (await client.send(new sdk.GetObjectCommand(address(key)))).Body;
  const put = async (key: string, Body: string | Buffer | Readable) =>
    void (await client.send(new sdk.PutObjectCommand({ ...address(key), Body })));
  return {
    remote: true,
    read: (key) =>
      get(key).then(
        (body) => body?.transformToString(),
        (error) => (error.name === "NoSuchKey" ? undefined : Promise.reject(error)),
      ),
    write: put,
    // The SDK retries a buffer but not a stream.
    upload: async (file, key) =>
      put(key, (await stat(file)).size > BUFFERED_BYTES ? createReadStream(file) : await readFile(file)),
    download: async (key, file) => pipeline((await get(key)) as Readable, createWriteStream(file)),
  };
}
