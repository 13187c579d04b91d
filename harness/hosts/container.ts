import type { GenericContainer } from "testcontainers";
import { SetupError } from "../base/errors.ts";
import type { GpuRequest } from "./gpus.ts";
import { containerLabels } from "./reaper.ts";

/** testcontainers takes a second to load, so only a run that wants containers pays for it. */
export async function containerEngine() {
  const { getContainerRuntimeClient } = await import("testcontainers");
  return getContainerRuntimeClient().catch((error) => {
    throw new SetupError("no container engine answers; start Docker or Podman, or set DOCKER_HOST", { cause: error });
  });
}

/** A container that the reaper will remove, ready to be configured and started. */
export async function newContainer(image: string, gpus?: GpuRequest): Promise<GenericContainer> {
  await containerEngine();
  const { GenericContainer } = await import("testcontainers");
  // testcontainers has no method for devices.
  class WithGpus extends GenericContainer {
    constructor() {
      super(image);
      if (gpus) this.hostConfig.DeviceRequests = [gpus];
    }
  }
  return new WithGpus().withLabels(containerLabels());
}
