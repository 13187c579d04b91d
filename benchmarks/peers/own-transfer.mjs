// The same job as boto3_transfer.py, done by spotcheck's storage.
import { downloadObjects, uploadFolder } from "../../dist/storage/folders.js";
import { openStorage } from "../../dist/storage/open-storage.js";
import { s3Client } from "../../dist/storage/s3-client.js";
import { listAll } from "../../dist/storage/storage.js";

const [direction, folder, uri] = process.argv.slice(2);
const storage = await openStorage(uri, s3Client);
const start = performance.now();
await (direction === "up" ? uploadFolder(folder, storage) : downloadObjects(storage, await listAll(storage), folder));
console.log(
  JSON.stringify({
    seconds: (performance.now() - start) / 1000,
    megabytes: (process.resourceUsage().maxRSS * 1024) / 1e6,
  }),
);
