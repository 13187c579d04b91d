import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { appendFileSync, writeFileSync } from "node:fs";
import { type AddressInfo, connect, createServer } from "node:net";
import { totalmem } from "node:os";
import { join } from "node:path";
import { PassThrough, pipeline } from "node:stream";
import type { WaitStrategy } from "testcontainers";
import { messageOf } from "../base/errors.ts";
import { containerEngine, newContainer } from "./container.ts";
import { gpusForContainers } from "./gpus.ts";
import { type HostKind, type HostSpec, ML_ROOT } from "./host.ts";
import { readLines } from "./lines.ts";
import type { Running } from "./process.ts";
import { containerLabels, scratchFolder } from "./reaper.ts";
import { removeFolder } from "./remove-folder.ts";

// A training container has no port to wait for, and may rightly exit at once.
const NO_WAIT: WaitStrategy = {
  waitUntilReady: async () => {},
  withStartupTimeout: () => NO_WAIT,
  isStartupTimeoutSet: () => true,
  getStartupTimeout: () => 0,
};

/** Containers of one image on a network of their own, from which the cloud at `endpoint` can be reached. */
export async function containerHosts(
  image: string,
  endpoint: string,
  warn: (message: string) => void,
): Promise<HostKind> {
  const engine = await containerEngine();
  const { ImageName } = await import("testcontainers");
  await engine.image.pull(ImageName.fromString(image));
  const docker = engine.container.dockerode;
  const { Config } = await docker.getImage(image).inspect();
  const networkName = `spotcheck-${randomBytes(6).toString("hex")}`;
  const network = await docker.createNetwork({ Name: networkName, Labels: containerLabels() });
  const relay = await relayFrom((await network.inspect()).IPAM?.Config?.[0]?.Gateway, new URL(endpoint));

  // Addresses are known only once containers run, so they all share one hosts file that grows. As on AWS, a name may
  // not resolve at first.
  const folder = scratchFolder("network");
  const hostsFile = join(folder, "hosts");
  writeFileSync(hostsFile, "127.0.0.1 localhost\n");

  let gpus = await gpusForContainers(process.env);

  async function start({ name, disk, mounts, entrypoint, args, env, onLine }: HostSpec): Promise<Running> {
    const binds = [
      { source: join(disk, "ml"), target: ML_ROOT },
      ...mounts,
      { source: hostsFile, target: "/etc/hosts" },
    ];
    const startContainer = async () => {
      const described = (await newContainer(image, gpus))
        .withHostname(name)
        .withNetworkMode(networkName)
        // The engine's own 64 MiB is too little for NCCL and for a DataLoader's workers.
        .withSharedMemorySize(Math.floor(totalmem() / 2))
        .withEnvironment(
          Object.fromEntries(
            Object.entries(env).map(([key, value]) => [key, value === endpoint ? relay.endpoint : value]),
          ),
        )
        .withBindMounts(binds.map((mount) => ({ ...mount, mode: "readOnly" in mount && mount.readOnly ? "ro" : "rw" })))
        .withCommand(args)
        .withWaitStrategy(NO_WAIT);
      return (entrypoint ? described.withEntrypoint(entrypoint) : described).start();
    };
    const started = await startContainer().catch((error) => {
      if (!gpus || !/gpu|nvidia/i.test(messageOf(error))) throw error;
      warn(
        `This machine has GPUs, but its container engine cannot hand them to the job, which runs without. Install the NVIDIA Container Toolkit. The engine said: ${messageOf(error).trim()}`,
      );
      gpus = undefined;
      return startContainer();
    });
    appendFileSync(hostsFile, `${started.getIpAddress(networkName)} ${name}\n`);

    const container = docker.getContainer(started.getId());
    const output = new PassThrough();
    const logs = await container.logs({ follow: true, stdout: true, stderr: true });
    docker.modem.demuxStream(
      logs.on("close", () => output.end()),
      output,
      output,
    );
    const exited = Promise.all([container.wait(), readLines(output, onLine)]).then(async ([{ StatusCode }]) => {
      await container.remove({ force: true, v: true });
      await takeOwnership(disk);
      return StatusCode as number;
    });
    // The engine refuses these once the container has exited.
    const ignore = () => {};
    const crash = async () => {
      await container.kill().catch(ignore);
      await exited;
    };
    return {
      exited,
      signal: (signal) => container.kill({ signal }).catch(ignore),
      freeze: () => container.pause().catch(ignore),
      thaw: () => container.unpause().catch(ignore),
      crash,
      async kill() {
        // The engine unpauses a container to kill it, and for that moment its peers must not hear that it has died.
        await network.disconnect({ Container: container.id, Force: true }).catch(ignore);
        await crash();
      },
    };
  }

  /** What a container's root wrote, only root could read and remove. */
  async function takeOwnership(disk: string): Promise<void> {
    if (process.platform !== "linux" || process.getuid?.() === 0) return;
    const options = {
      Entrypoint: ["chown"],
      User: "0",
      Labels: containerLabels(),
      HostConfig: { AutoRemove: true, Binds: [`${disk}:/disk`] },
    };
    await docker.run(image, ["-R", "--reference=/disk", "/disk"], new PassThrough().resume(), options).catch(() => {});
  }

  return {
    name: "container",
    isolated: true,
    networkInterface: "eth0",
    pythonPath: Config.Env?.find((each) => each.startsWith("PYTHONPATH="))?.replace("PYTHONPATH=", ""),
    start,
    async close() {
      relay.close();
      await Promise.all([network.remove(), removeFolder(folder)]);
    },
  };
}

/** The cloud listens on loopback, which a container cannot reach, so the network's own gateway address passes calls on. */
async function relayFrom(gateway: string | undefined, cloud: URL): Promise<{ endpoint: string; close(): void }> {
  const server = createServer((socket) =>
    pipeline(socket, connect(Number(cloud.port), cloud.hostname), socket, () => {}),
  );
  const listens = gateway && (await once(server.listen(0, gateway), "listening").catch(() => false));
  // An engine in a virtual machine has no gateway here, but has a name for this machine's loopback.
  const endpoint = listens
    ? `http://${gateway}:${(server.address() as AddressInfo).port}`
    : `http://host.docker.internal:${cloud.port}`;
  return { endpoint, close: () => void server.close() };
}
