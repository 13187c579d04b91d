import type { GenericContainer } from "testcontainers";
import { SetupError } from "../job/errors.ts";
import { containerLabels } from "./reaper.ts";

/** A container that the reaper will remove, ready to be configured and started. */
export async function newContainer(image: string): Promise<GenericContainer> {
  const { GenericContainer, getContainerRuntimeClient } = await import("testcontainers");
  await getContainerRuntimeClient().catch((error) => {
    throw new SetupError("no container engine answers; start Docker or Podman, or set DOCKER_HOST", { cause: error });
  });
  return new GenericContainer(image).withLabels(containerLabels());
}
