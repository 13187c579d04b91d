import { appendFileSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { CreateBucketCommand } from "@aws-sdk/client-s3";
import { execa } from "execa";
import { until } from "../harness/base/clock.ts";
import { freePort } from "../harness/hosts/ports.ts";
import { startProcess } from "../harness/hosts/process.ts";
import { s3Client } from "../harness/storage/s3-client.ts";
import { installMinio, randomCredentials } from "../harness/storage/s3-server.ts";
import { toolCache } from "../scripts/tools.ts";
import { conclude, unless } from "./results.ts";
import { cli, drive, Workshop } from "./workshop.ts";

interface Outage {
  begin(): unknown;
  end(): unknown;
  /** What the user must be told. */
  says: RegExp;
}

const program = { steps: 30, pause: 0.1, files: 1, size: 100_000 };
const BEGINS_AT = "reached 8";

/** Takes a store or a disk away in mid-run, and then gives it back and restores the run. */
export default async function outages([inside]: string[]): Promise<void> {
  if (!inside) {
    // In a namespace of its own, any user may mount a small disk.
    const again = [process.execPath, ...process.execArgv, ...process.argv.slice(1), "inside"];
    process.exitCode = (
      await execa("unshare", ["--map-root-user", "--mount", ...again], { stdio: "inherit", reject: false })
    ).exitCode;
    return;
  }
  const workshop = await Workshop.open();
  const small = await smallDisk(join(workshop.root, "small"));
  const minioDisk = await smallDisk(join(workshop.root, "minio"));
  const minio = await restartableMinio(minioDisk.path);
  const stopped = { begin: minio.stop, end: minio.start, says: /The S3 server at \S+ does not answer/ };
  const storeFull = { ...minioDisk, says: /XMinioStorageFull|free drive threshold/ };

  async function survive(what: string, outage: Outage, [first, second]: string[][], restored: RegExp, more = {}) {
    const env = { ...minio.env, ...more };
    let begun: unknown;
    const onLine = (line: string) => {
      if (line === BEGINS_AT) begun ??= Promise.resolve(outage.begin());
    };
    const broken = await workshop.run(first as string[], { env, onLine, seconds: 180 });
    await begun;
    await outage.end();
    const after = await workshop.run(second as string[], { env });
    const told = broken.output.split("\n").find((line) => outage.says.test(line));
    conclude(
      `${what}: ${broken.seconds.toFixed(0)} s\n       ${told?.slice(0, 260)}`,
      unless(broken, outage.says),
      unless(after, restored),
    );
  }
  const trainer = (storagePath: string, name: string) => [
    drive("trainer", { program, storagePath, name, maxFailures: 1 }),
    drive("restore", { uri: `${storagePath}/${name}` }),
  ];
  const job = (name: string) =>
    Array(2).fill(drive("job", { program, checkpointUri: `s3://runs/${name}`, outputUri: "s3://runs" }));
  const wentOn = /result: 30 iterations, (\d|1\d|2[0-2]) since/;
  const resumed = /result: steps ([4-9]|\d\d) to 30/;

  await survive("MinIO stops under a trainer", stopped, trainer("s3://runs", "a"), wentOn);
  await survive("MinIO stops under a job", stopped, job("b"), resumed);
  await survive("MinIO's disk fills under a trainer", storeFull, trainer("s3://runs", "c"), wentOn);
  await survive("MinIO's disk fills under a job", storeFull, job("d"), resumed);
  await survive("The run's disk fills under a trainer", small, trainer(small.path, "e"), wentOn);
  await survive("The temporary disk fills under a trainer", small, trainer("runs", "f"), wentOn, {
    TMPDIR: small.path,
  });
  await survive("The temporary disk fills under a job", small, job("g"), resumed, { TMPDIR: small.path });
  await survive("The evidence disk fills under a trainer", small, trainer("runs", "h"), wentOn, {
    SPOTCHECK_EVIDENCE_DIR: small.path,
  });

  workshop.write("out/mine", "the user's own");
  const sweep = cli("verify", "--checkpoint-dir=out", "--", "python3", "train.py", "--out=out");
  const env = { TMPDIR: small.path };
  const broken = await workshop.run(sweep, {
    env,
    onLine: (line) => line.includes("crash points. Restarting") && small.begin(),
  });
  small.end();
  conclude(
    "The temporary disk fills under a sweep",
    unless(broken, /would fill the disk|The disk is full/),
    unless(await workshop.run(sweep, { env }), /PASS/),
    readFileSync(join(workshop.project, "out/mine"), "utf8") !== "the user's own" && "The user's file changed.",
  );
  await minio.stop();
  await execa`umount --lazy ${small.path} ${minioDisk.path}`;
}

async function smallDisk(path: string): Promise<Outage & { path: string }> {
  mkdirSync(path);
  await execa`mount -t tmpfs -o size=400m tmpfs ${path}`;
  const ballast = join(path, "ballast");
  let topUp: NodeJS.Timeout | undefined;
  const fill = () => {
    try {
      for (const block = Buffer.alloc(2 ** 20); ; ) appendFileSync(ballast, block);
    } catch {}
  };
  return {
    path,
    says: /No space left|The disk is full/,
    // A run frees a little as it fails.
    begin() {
      fill();
      topUp = setInterval(fill, 20);
    },
    end() {
      clearInterval(topUp);
      rmSync(ballast, { force: true });
    },
  };
}

/** A MinIO that keeps its address and its data, with a bucket named `runs`. */
async function restartableMinio(data: string) {
  const address = `127.0.0.1:${await freePort()}`;
  const credentials = randomCredentials();
  const command = [
    join(await installMinio(toolCache), "minio"),
    "server",
    "--quiet",
    "--address",
    address,
    join(data, "data"),
  ];
  const own = {
    HOME: data,
    MINIO_ROOT_USER: credentials.accessKeyId,
    MINIO_ROOT_PASSWORD: credentials.secretAccessKey,
    MINIO_UPDATE: "off",
    MINIO_BROWSER: "off",
  };
  const endpoint = `http://${address}`;
  let stop = async () => {};
  async function start(): Promise<void> {
    stop = (await startProcess(command, { env: own })).kill;
    const isUp = () =>
      fetch(`${endpoint}/minio/health/cluster`).then(
        ({ ok }) => ok,
        () => false,
      );
    await until(isUp, { everyMs: 50, limitMs: 60_000 });
  }
  await start();
  const client = s3Client({ endpoint, credentials, region: "us-east-1" });
  await client.send(new CreateBucketCommand({ Bucket: "runs" })).finally(() => client.destroy());
  const env = {
    SPOTCHECK_S3_ENDPOINT: endpoint,
    SPOTCHECK_S3_ACCESS_KEY: credentials.accessKeyId,
    SPOTCHECK_S3_SECRET_KEY: credentials.secretAccessKey,
  };
  return { env, start, stop: () => stop() };
}
