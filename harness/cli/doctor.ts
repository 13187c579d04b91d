import { delimiter, dirname } from "node:path";
import { messageOf } from "../base/errors.ts";
import { containerEngine } from "../hosts/container.ts";
import { findProgram } from "../hosts/find-program.ts";
import { findConda } from "../hosts/installs.ts";
import { runTool } from "../hosts/process.ts";
import { startRunner } from "../hosts/runner.ts";
import { probeSandbox } from "../hosts/sandbox-host.ts";
import { readSettings, type Settings } from "../model/settings.ts";
import { MPI_REMEDY } from "../sagemaker/contract/failures.ts";

/** A part's name, what finds it or throws, and how to get it. */
type Check = [part: string, find: () => Promise<string>, remedy: string];

const ALLOW_NAMESPACES = "sysctl -w kernel.apparmor_restrict_unprivileged_userns=0, or docker run --privileged";

const withoutNamespaces = (traces: boolean, refused: string) =>
  traces ? `verify will refuse ${refused}, and restart one at a time` : "verify will need --unprotected";

/** Says what this machine can do. It installs nothing, and contacts AWS only if that is the target. */
export async function doctor(): Promise<void> {
  const settings = readSettings();
  const python = typeof settings.python === "string" ? settings.python : "python3";
  const abilities = startRunner(python, { cwd: ".", env: process.env }).then(async (runner) => {
    await runner.close();
    return runner;
  });
  const checks: Check[] = [
    ["Python", () => runTool([python, "--version"]), "apt-get install python3 python3-venv, or set SPOTCHECK_PYTHON"],
    [
      "S3 server",
      async () => s3Source(settings),
      "micromamba create -n minio -c conda-forge minio-server, and put minio on PATH",
    ],
    ["Sandbox hosts", findSandbox, "apt-get install bubblewrap. In a container, allow it to create namespaces"],
    [
      "Container hosts",
      async () => `Docker ${(await containerEngine()).info.containerRuntime.serverVersion}`,
      "apt-get install docker.io, or set DOCKER_HOST",
    ],
    ["MPI jobs", () => findMpi(python), MPI_REMEDY],
    ["Process hosts", async () => "always there", ""],
    [
      "Tracing",
      async () => ((await abilities).traces ? "seccomp" : missing("verify will sample instead")),
      "run on Linux 5.5 or later",
    ],
    [
      "Private files",
      async () => {
        const { isolates, traces } = await abilities;
        return isolates
          ? "mount namespaces"
          : missing(withoutNamespaces(traces, "changes outside a copy of the working folder"));
      },
      ALLOW_NAMESPACES,
    ],
    [
      "Private network",
      async () => {
        const { hasPrivateNetworks, traces } = await abilities;
        return hasPrivateNetworks ? "network namespaces" : missing(withoutNamespaces(traces, "connections"));
      },
      ALLOW_NAMESPACES,
    ],
    ["AWS", () => findAws(settings), "aws configure, and export SPOTCHECK_TARGET=aws"],
  ];
  const rows = checks.map(([part, find, remedy]) =>
    find().then(
      (found) => `yes  ${part.padEnd(18)} ${found}`,
      (error) => `no   ${part.padEnd(18)} ${messageOf(error).split("\n")[0]}\n${" ".repeat(24)}To add it: ${remedy}`,
    ),
  );
  console.log((await Promise.all(rows)).join("\n"));
}

function s3Source({ s3Endpoint, minioImage }: Settings): string {
  if (s3Endpoint) return `the endpoint ${new URL(s3Endpoint).origin}`;
  if (minioImage) return `a container of ${minioImage}, if an engine answers`;
  return (
    findProgram("minio") ??
    (findConda() ? "MinIO from conda-forge, installed on first use" : missing("no MinIO; moto from pip will stand in"))
  );
}

async function findSandbox(): Promise<string> {
  const bwrap = findProgram("bwrap");
  if (process.platform !== "linux") missing("sandboxes need Linux");
  if (!bwrap)
    return findConda() ? "bubblewrap from conda-forge, installed on first use" : missing("bwrap is not on PATH");
  await probeSandbox(bwrap);
  return bwrap;
}

/** The `mpi`, `pytorchddp` and `smdistributed` distributions start `python -m mpi4py` under mpirun. */
async function findMpi(python: string): Promise<string> {
  const executable = await runTool([python, "-c", "import sys; print(sys.executable)"]);
  const mpirun =
    findProgram("mpirun", dirname(executable) + delimiter + process.env.PATH) ?? missing("mpirun is not on PATH");
  const [version = ""] = (await runTool([mpirun, "--version"])).split("\n");
  if (!/Open ?(MPI|RTE)/.test(version)) missing(`${mpirun} is not Open MPI's, whose options SageMaker uses`);
  await runTool([executable, "-c", "import mpi4py"]).catch(() => missing(`${executable} cannot import mpi4py`));
  return `${version}, with mpi4py`;
}

async function findAws({ target, region }: Settings): Promise<string> {
  if (target !== "aws") missing("not asked: the target is local");
  const aws = new (await import("../sagemaker/aws/region.ts")).AwsRegion(region, {});
  return `account ${await aws.account().finally(() => aws.close())} in ${region}`;
}

function missing(reason: string): never {
  throw new Error(reason);
}
