import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { test } from "../vitest/fixtures.ts";
import { gpuTurnsOf } from "./gpus.ts";

const NVIDIA = { "nvidia-smi": "GPU 0: A\nGPU 1: A\nGPU 2: A" };
const ROCM = { "rocm-smi": "device,Device ID\ncard0,0x74a1\ncard1,0x74a1" };
const ONE = ["/dev/nvidiactl", "/dev/nvidia0"];
const ALONE = [{}];

interface Machine {
  tools?: Record<string, string>;
  files?: string[];
  env?: Record<string, string>;
}

test.for<[string, string[] | undefined, Machine, object[] | undefined]>([
  ["a CPU program uses none", ["/dev/null"], { tools: NVIDIA, files: ONE }, undefined],
  ["nor does one that only tried the drivers' files", [...ONE, "/dev/kfd"], {}, undefined],
  ["nor one from which they are hidden", ONE, { tools: NVIDIA, env: { CUDA_VISIBLE_DEVICES: "" } }, undefined],
  ["one that opened several runs alone", [...ONE, "/dev/nvidia1"], { tools: NVIDIA }, ALONE],
  ["so does one whose files are not known", undefined, { tools: ROCM }, ALONE],
  ["the devices count without their tool", ONE, { files: ONE }, ALONE],
  ["and so do ROCm's", ["/dev/kfd", "/dev/dri/renderD128"], { files: ["/dev/kfd"] }, ALONE],
  [
    "runs that use one each see all, in another order",
    ONE,
    { tools: NVIDIA },
    [{}, { CUDA_VISIBLE_DEVICES: "1,2,0" }, { CUDA_VISIBLE_DEVICES: "2,0,1" }],
  ],
  [
    "which keeps to the user's choice",
    ONE,
    { tools: NVIDIA, env: { CUDA_VISIBLE_DEVICES: "2, 0" } },
    [{}, { CUDA_VISIBLE_DEVICES: "0,2" }],
  ],
  ["under ROCm too", ["/dev/kfd", "/dev/dri/renderD128"], { tools: ROCM }, [{}, { HIP_VISIBLE_DEVICES: "1,0" }]],
])("%s", async ([, opened, { tools = {}, files = [], env }, expected], { scratch }) => {
  for (const [name, printed] of Object.entries(tools))
    writeFileSync(join(scratch, name), `#!/bin/sh\necho '${printed}'\n`, { mode: 0o755 });
  expect(await gpuTurnsOf(opened, { PATH: scratch, ...env }, (path) => files.includes(path))).toEqual(expected);
});
