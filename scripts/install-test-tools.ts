// Installs all that the tests would install on first use, so that CI can run them with no network. Prints MinIO's path.
import { join } from "node:path";
import { pythonPackages } from "../fixtures/python-packages.ts";
import { prepareMachine } from "../harness/hosts/machine.ts";
import { readSettings } from "../harness/settings/settings.ts";
import { installMinio, installMoto } from "../harness/storage/s3-server.ts";
import { toolCache, toolPython } from "./tools.ts";

await prepareMachine(readSettings({ python: pythonPackages }), toolCache);
await Promise.all([installMoto(toolCache), toolPython("real-toolkit")]);
console.log(join(await installMinio(toolCache), "minio"));
