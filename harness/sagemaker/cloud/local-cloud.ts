import { randomInt } from "node:crypto";
import { once, setMaxListeners } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import type { Clock } from "../../base/clock.ts";
import type { HistoryEvent } from "../../history/events.ts";
import type { Machine } from "../../hosts/machine.ts";
import type { ScenarioRules, UnfiredRule } from "../../model/scenario.ts";
import type { Settings } from "../../model/settings.ts";
import { openStorage } from "../../storage/open-storage.ts";
import { PartBuffers } from "../../storage/part-buffers.ts";
import { type Credentials, s3Client } from "../../storage/s3-client.ts";
import { randomCredentials, type S3Address } from "../../storage/s3-server.ts";
import type { Storage } from "../../storage/storage.ts";
import { CallLog, JOB_APP_ID } from "./call-log.ts";
import { CONTROL_TARGET, controlOperations } from "./control.ts";
import { iamOperations, stsOperations } from "./identity-service.ts";
import { eventsOfJob } from "./job-events.ts";
import type { JobRecord } from "./job-record.ts";
import { jsonService } from "./json-service.ts";
import { LAYER_ROUTE, LayerStore } from "./layer-store.ts";
import { LogStore } from "./log-store.ts";
import { logsOperations } from "./logs-service.ts";
import { MachineFaults } from "./machine-faults.ts";
import type { Platform } from "./platform.ts";
import { queryService } from "./query-service.ts";
import { RegistryService } from "./registry-service.ts";
import { S3Gateway } from "./s3-gateway.ts";
import { requireKnownNames } from "./scenario-names.ts";
import { ScenarioPlayer } from "./scenario-player.ts";
import { serveHandlers } from "./serve-handlers.ts";
import { scopeOf } from "./signature.ts";
import { StorageFaults } from "./storage-faults.ts";
import { TrainingService } from "./training-service.ts";
import { WarmPools } from "./warm-pools.ts";

export interface LocalCloud {
  /** One loopback address for every service and region. */
  endpoint: string;
  credentials: Credentials;
  account: string;
  /** How long a printed line takes to become readable. */
  logLagMs: number;
  /** How often callers have used each IAM action. */
  calls: ReadonlyMap<string, number>;
  clientEnvironment(region: string): Record<string, string>;
  /** In order of creation. */
  jobs(): JobRecord[];
  eventsOf(job: JobRecord): Iterable<HistoryEvent>;
  unfiredRules(): UnfiredRule[];
  machineFaults: MachineFaults;
  /** Reading it is no call, and fires no rule of the scenario. */
  storage(uri: string): Promise<Storage>;
  /** Has each job wait for `inspect` before it ends, since its launcher may then delete what it left. */
  beforeEachEnd(inspect: NonNullable<Platform["beforeEnd"]>): void;
  /** Kills the jobs that still run, and removes the buckets that were created through this cloud. */
  close(): Promise<void>;
}

export interface CloudParts {
  settings: Settings;
  machine: Machine;
  s3: S3Address;
  clock: Clock;
  scenario: ScenarioRules;
}

export async function startLocalCloud({ settings, machine, s3, clock, scenario }: CloudParts): Promise<LocalCloud> {
  // Each cloud is an account of its own, so clouds that share an S3 server get different default buckets.
  const account = String(randomInt(10 ** 11, 10 ** 12));
  const credentials = s3.ours ? s3.credentials : randomCredentials();
  const server = createServer({ requestTimeout: 0, keepAliveTimeout: 120_000 }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

  const closing = new AbortController();
  setMaxListeners(0, closing.signal);
  const scenarioPlayer = new ScenarioPlayer(scenario);
  const storageFaults = new StorageFaults();
  const layers = new LayerStore();
  storageFaults.arm("scenario", scenario.s3);
  const machineFaults = new MachineFaults(new URL(s3.endpoint).origin);
  const gateway = new S3Gateway(s3, credentials, storageFaults, settings.region, machineFaults);
  const ownS3 = s3Client({ endpoint, credentials, region: settings.region, appId: JOB_APP_ID });
  const partBuffers = new PartBuffers();
  const platform: Platform = {
    account,
    endpoint,
    settings,
    machine,
    machineFaults,
    clock,
    scenarioPlayer,
    logs: new LogStore(clock, scenario.delays.logSeconds ?? 0, closing.signal),
    warmPools: new WarmPools(clock),
    registry: new RegistryService(account, endpoint, layers, clock),
    closing: closing.signal,
    regionOfBucket: (bucket) => gateway.buckets.get(bucket),
    storage: (uri) => openStorage(uri, () => ownS3, partBuffers),
    clientEnvironment: (region) => clientEnvironment(endpoint, credentials, region),
  };
  const training = new TrainingService(platform);
  const logs = logsOperations(platform.logs);
  const iam = iamOperations(account, clock);
  const sts = stsOperations(account, credentials, clock);
  const handlers = [
    jsonService("SageMaker", "SageMaker", training.operations, scenarioPlayer),
    jsonService("CloudWatch Logs", "Logs_20140328", logs, scenarioPlayer),
    jsonService("ECR", "AmazonEC2ContainerRegistry_V20150921", platform.registry.operations, scenarioPlayer),
    jsonService("control", CONTROL_TARGET, controlOperations(training, storageFaults)),
    queryService("iam", iam, scenarioPlayer),
    queryService("sts", sts, scenarioPlayer),
  ];
  try {
    const operations = [training.operations, logs, platform.registry.operations, iam, sts].flatMap(Object.keys);
    requireKnownNames(scenario, operations, [settings.region, ...settings.regions]);
  } catch (error) {
    server.close();
    throw error;
  }
  const calls = new CallLog();
  const route = (request: IncomingMessage, response: ServerResponse) => {
    if (request.url?.startsWith(LAYER_ROUTE)) return layers.serve(request.url, response);
    const isS3 = scopeOf(request.headers.authorization ?? request.url)?.service === "s3";
    if (!isS3) return serveHandlers({ handlers, credentials, calls, machineFaults }, request, response);
    calls.note(request);
    return gateway.serve(request, response);
  };
  server.on("request", (request, response) => {
    route(request, response).catch(() => response.destroy());
  });

  return {
    endpoint,
    credentials,
    account,
    logLagMs: (scenario.delays.logSeconds ?? 0) * 1000,
    calls: calls.counts,
    clientEnvironment: platform.clientEnvironment,
    jobs: () => training.jobs,
    eventsOf: (job) => eventsOfJob(job, platform.logs),
    unfiredRules: () => scenarioPlayer.unfiredRules(training.jobs, storageFaults),
    machineFaults,
    storage: (uri) => openStorage(uri, () => gateway.direct, partBuffers),
    beforeEachEnd(inspect) {
      platform.beforeEnd = inspect;
    },
    async close() {
      closing.abort();
      server.close().closeAllConnections();
      await training.stopAll();
      ownS3.destroy();
      await Promise.all([gateway.close(), layers.close(), platform.logs.close(), platform.warmPools.close()]);
    },
  };
}

function clientEnvironment(
  endpoint: string,
  { accessKeyId, secretAccessKey }: Credentials,
  region: string,
): Record<string, string> {
  const services = ["", "_S3", "_SAGEMAKER", "_CLOUDWATCH_LOGS", "_STS", "_IAM", "_ECR"];
  return {
    ...Object.fromEntries(services.map((service) => [`AWS_ENDPOINT_URL${service}`, endpoint])),
    AWS_ACCESS_KEY_ID: accessKeyId,
    AWS_SECRET_ACCESS_KEY: secretAccessKey,
    AWS_REGION: region,
    AWS_DEFAULT_REGION: region,
    AWS_EC2_METADATA_DISABLED: "true",
    AWS_CONFIG_FILE: "/dev/null",
    AWS_SHARED_CREDENTIALS_FILE: "/dev/null",
  };
}
