import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { until } from "../base/clock.ts";
import { messageOf, SetupError } from "../base/errors.ts";
import { newContainer } from "../hosts/container.ts";
import { findProgram } from "../hosts/find-program.ts";
import { type InstallContext, installFromConda, installFromPip } from "../hosts/installs.ts";
import { Tail } from "../hosts/lines.ts";
import { freePort } from "../hosts/ports.ts";
import { startProcess } from "../hosts/process.ts";
import { scratchFolder } from "../hosts/reaper.ts";
import { removeFolder } from "../hosts/remove-folder.ts";
import type { Settings } from "../model/settings.ts";
import type { Credentials } from "./s3-client.ts";

export interface S3Address {
  endpoint: string;
  credentials: Credentials;
  /** Whether this run made the server and its random credentials. */
  ours: boolean;
}

export interface S3Server {
  address: S3Address;
  /** Which source was used, and why the earlier ones were passed over. */
  description: string;
  stop(): Promise<void>;
}

type Started = Omit<S3Server, "description">;
type SourceName = Exclude<Settings["s3Source"], "auto">;

const START_LIMIT_MS = 60_000;
const MINIO_READY = "/minio/health/cluster";

export const installMinio = (context: InstallContext) => installFromConda("minio", ["minio-server"], context);
export const installMoto = (context: InstallContext) =>
  installFromPip("moto", ["moto[s3]>=5.1", "flask", "flask-cors"], context);

const SOURCES: Record<
  SourceName,
  { title: string; start(settings: Settings, context: InstallContext): Promise<Started> }
> = {
  endpoint: { title: "the configured endpoint", start: useEndpoint },
  container: { title: "a MinIO container", start: startContainer },
  path: { title: "minio on PATH", start: () => startMinio(findProgram("minio")) },
  conda: {
    title: "MinIO from conda-forge",
    start: async (_, context) => startMinio(join(await installMinio(context), "minio")),
  },
  moto: { title: "moto from pip", start: (_, context) => startMoto(context) },
};

/** Starts the first source that works. An endpoint that is set but broken is an error, not a reason to go on. */
export async function startS3Server(settings: Settings, context: InstallContext): Promise<S3Server> {
  const chosen = settings.s3Source === "auto" && settings.s3Endpoint ? "endpoint" : settings.s3Source;
  const passedOver: string[] = [];
  for (const { title, start } of chosen === "auto" ? Object.values(SOURCES) : [SOURCES[chosen]]) {
    try {
      const server = await start(settings, context);
      return { ...server, description: passedOver.length > 0 ? `${title}. Passed over:${passedOver.join("")}` : title };
    } catch (error) {
      passedOver.push(`\n  ${title}: ${messageOf(error)}`);
    }
  }
  throw new SetupError(`No S3 server could be started:${passedOver.join("")}`);
}

export function randomCredentials(): Credentials {
  return {
    accessKeyId: `SPOT${randomBytes(8).toString("hex").toUpperCase()}`,
    secretAccessKey: randomBytes(20).toString("hex"),
  };
}

async function useEndpoint({ s3Endpoint: endpoint, s3AccessKey, s3SecretKey }: Settings): Promise<Started> {
  if (!endpoint) throw new SetupError("SPOTCHECK_S3_ENDPOINT is not set");
  if (!s3AccessKey || !s3SecretKey)
    throw new SetupError("set SPOTCHECK_S3_ACCESS_KEY and SPOTCHECK_S3_SECRET_KEY for it");
  const address = { endpoint, credentials: { accessKeyId: s3AccessKey, secretAccessKey: s3SecretKey }, ours: false };
  const [{ s3Client }, { ListBucketsCommand }] = await Promise.all([
    import("./s3-client.ts"),
    import("@aws-sdk/client-s3"),
  ]);
  const client = s3Client({ ...address, region: "us-east-1" });
  await client.send(new ListBucketsCommand()).finally(() => client.destroy());
  return { address, stop: async () => {} };
}

const minioEnvironment = ({ accessKeyId, secretAccessKey }: Credentials) => ({
  MINIO_ROOT_USER: accessKeyId,
  MINIO_ROOT_PASSWORD: secretAccessKey,
  MINIO_BROWSER: "off",
  MINIO_UPDATE: "off",
  // The SageMaker Python SDK asks for KMS encryption, which MinIO refuses unless it has a key.
  MINIO_KMS_SECRET_KEY: `spotcheck:${randomBytes(32).toString("base64")}`,
});

async function startContainer({ minioImage }: Settings): Promise<Started> {
  if (!minioImage) throw new SetupError("SPOTCHECK_MINIO_IMAGE is not set");
  const credentials = randomCredentials();
  const { Wait } = await import("testcontainers");
  const container = await (await newContainer(minioImage))
    .withEnvironment(minioEnvironment(credentials))
    .withCommand(["server", "/data"])
    .withExposedPorts(9000)
    .withWaitStrategy(Wait.forHttp(MINIO_READY, 9000))
    .withStartupTimeout(START_LIMIT_MS)
    .start();
  const endpoint = `http://${container.getHost()}:${container.getMappedPort(9000)}`;
  return { address: { endpoint, credentials, ours: true }, stop: async () => void (await container.stop()) };
}

async function startMinio(program: string | undefined): Promise<Started> {
  if (!program) throw new SetupError("not found");
  return startOnLoopback(MINIO_READY, (port, data) => [
    program,
    "server",
    "--quiet",
    "--address",
    `127.0.0.1:${port}`,
    data,
  ]);
}

async function startMoto(context: InstallContext): Promise<Started> {
  const program = join(await installMoto(context), "moto_server");
  return startOnLoopback("/", (port) => [program, "--host", "127.0.0.1", "--port", String(port)]);
}

async function startOnLoopback(readyPath: string, command: (port: number, data: string) => string[]): Promise<Started> {
  const port = await freePort();
  const folder = scratchFolder("s3");
  const credentials = randomCredentials();
  const tail = new Tail(5);
  const env = { PATH: process.env.PATH, HOME: folder, TMPDIR: folder, ...minioEnvironment(credentials) };
  const server = await startProcess(command(port, join(folder, "data")), { env, onLine: tail.add });
  const endpoint = `http://127.0.0.1:${port}`;
  const stop = async () => {
    await server.kill();
    await removeFolder(folder);
  };

  let alive = true;
  void server.exited.then(() => {
    alive = false;
  });
  const isSettled = async () => {
    const answer = await fetch(endpoint + readyPath, { signal: AbortSignal.timeout(5000) }).catch(() => undefined);
    await answer?.body?.cancel();
    return !alive || Boolean(answer?.ok);
  };
  if ((await until(isSettled, { everyMs: 25, limitMs: START_LIMIT_MS })) && alive)
    return { address: { endpoint, credentials, ours: true }, stop };
  const problem = alive ? `did not answer in ${START_LIMIT_MS / 1000} s` : "exited while starting";
  await stop();
  throw new SetupError(`it ${problem}: ${tail}`);
}
