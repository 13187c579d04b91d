// Installs all that the tests would install on first use, so that CI can run them with no network.
// Prints what .ci/test takes: the paths that the images are built from, and the folder of a later Node.
import { dirname, join } from "node:path";
import { pythonPackages } from "../fixtures/python-packages.ts";
import { installFromConda } from "../harness/hosts/installs.ts";
import { prepareMachine } from "../harness/hosts/machine.ts";
import { readSettings } from "../harness/model/settings.ts";
import { installMinio, installMoto } from "../harness/storage/s3-server.ts";
import { findStrace, toolCache, toolPython } from "./tools.ts";

await prepareMachine(readSettings({ python: pythonPackages }), toolCache);
await Promise.all([
  installMoto(toolCache),
  findStrace(),
  ...(["real-toolkit", "sdk2", "sdk3", "wandb", "pytest", "s3-clients", "ray", "jax", "submitit"] as const).map(
    toolPython,
  ),
]);
const imageBase = await installFromConda("image-base", ["python=3.12", "pip"], toolCache, [
  "sagemaker-training==5.1.*",
]);
console.log(join(await installMinio(toolCache), "minio"));
console.log(dirname(imageBase));
console.log(await installFromConda("node", ["nodejs=24"], toolCache));
