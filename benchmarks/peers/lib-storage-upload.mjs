// The upload of own-transfer.mjs, done by @aws-sdk/lib-storage with the same client.
import { createReadStream, readdirSync } from "node:fs";
import { join } from "node:path";
import { Upload } from "@aws-sdk/lib-storage";
import { parseS3Uri } from "../../dist/storage/locations.js";
import { PART_BYTES, PARTS_AT_ONCE } from "../../dist/storage/part-buffers.js";
import { s3Client } from "../../dist/storage/s3-client.js";

const [_direction, folder, uri, setting] = process.argv.slice(2);
// Either the library's defaults, or the part size and parts at once that spotcheck has.
const tuning = setting === "tuned" ? { partSize: PART_BYTES, queueSize: PARTS_AT_ONCE } : {};
const { bucket, key } = parseS3Uri(uri);
const client = s3Client();
const start = performance.now();
// The library bounds its memory for each file, so files go one at a time.
for (const name of readdirSync(folder)) {
  const Body = createReadStream(join(folder, name), { highWaterMark: tuning.partSize });
  const params = { Bucket: bucket, Key: `${key}/${name}`, Body };
  await new Upload({ client, params, ...tuning }).done();
}
console.log(
  JSON.stringify({
    seconds: (performance.now() - start) / 1000,
    megabytes: (process.resourceUsage().maxRSS * 1024) / 1e6,
  }),
);
