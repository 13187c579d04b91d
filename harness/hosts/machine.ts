import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { homedir } from "node:os";
import { delimiter, dirname, join, sep } from "node:path";
import { messageOf, SetupError } from "../base/errors.ts";
import { packageRoot } from "../base/package-files.ts";
import type { Settings } from "../model/settings.ts";
import { findProgram } from "./find-program.ts";
import type { HostKind } from "./host.ts";
import { findConda, type InstallContext, installFromConda } from "./installs.ts";
import { confinedProcessHosts, processHosts } from "./process-host.ts";
import { type Python, preparePython } from "./python.ts";
import { probeSandbox, sandboxHosts } from "./sandbox-host.ts";

/** What this machine offers to jobs. Plain data, so that it is found once and handed to each test worker. */
export interface Machine {
  python: Python;
  sandbox: { bwrap: string } | { unavailable: string };
}

export async function prepareMachine(settings: Settings, context: InstallContext): Promise<Machine> {
  const python = await preparePython(settings.python, context);
  const sandbox = await findSandbox(context).then(
    (bwrap) => ({ bwrap }),
    (error) => ({ unavailable: messageOf(error) }),
  );
  return { python, sandbox };
}

async function findSandbox(context: InstallContext): Promise<string> {
  if (process.platform !== "linux") throw new SetupError("sandboxes need Linux");
  let bwrap = findProgram("bwrap");
  if (!bwrap && !findConda()) throw new SetupError("bwrap is not on PATH; install the bubblewrap package");
  bwrap ??= join(await installFromConda("bubblewrap", ["bubblewrap"], context), "bwrap");
  await probeSandbox(bwrap);
  return bwrap;
}

export function chooseHosts({ python, sandbox }: Machine, wanted: Settings["hosts"]): HostKind {
  if (wanted === "process") return processHosts;
  // Where spotcheck is a dependency, its own dependencies lie beside it.
  const installRoot = packageRoot.split(`${sep}node_modules${sep}`)[0] as string;
  const ownFolder = installRoot === packageRoot ? packageRoot : join(installRoot, "node_modules");
  if ("bwrap" in sandbox) return sandboxHosts(sandbox.bwrap, [ownFolder, process.execPath, ...python.prefixes]);
  if (wanted !== "sandbox") return process.platform === "linux" ? confinedProcessHosts(python) : processHosts;
  throw new SetupError(
    `The hosts setting asks for sandboxes, but ${sandbox.unavailable}. Or set SPOTCHECK_HOSTS=auto.`,
  );
}

// What a job needs to find programs, libraries, GPUs and packages. Credentials are not on the list.
const INHERITED =
  /^(LANG|LC_\w+|TZ|LD_LIBRARY_PATH|CUDA_\w+|OPENBLAS_\w+|PIP_\w+|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|(HTTPS?|NO)_PROXY)$/i;

/** The variables that a job's image would set. */
export function imageEnvironment(python: Python | undefined): Record<string, string> {
  const inherited = Object.entries(process.env).filter(([name]) => INHERITED.test(name));
  // A job has its own home, so it would miss the pip settings in the user's.
  const pipConfig = [".config/pip/pip.conf", ".pip/pip.conf"].map((path) => join(homedir(), path)).find(existsSync);
  const noProxy = ["127.0.0.1", "localhost", process.env.no_proxy ?? process.env.NO_PROXY].filter(Boolean).join(",");
  return {
    ...(pipConfig && { PIP_CONFIG_FILE: pipConfig }),
    ...(Object.fromEntries(inherited) as Record<string, string>),
    no_proxy: noProxy,
    NO_PROXY: noProxy,
    PATH: [python && dirname(python.executable), process.env.PATH, dirname(process.execPath)]
      .filter(Boolean)
      .join(delimiter),
    // A Node loop finds the S3 SDK here, as it would among an image's global packages.
    NODE_PATH:
      createRequire(import.meta.url)
        .resolve.paths("@aws-sdk/client-s3")
        ?.join(delimiter) ?? "",
    ...(python && { PYTHONUSERBASE: python.userBase, SPOTCHECK_PYTHON: python.executable }),
    PYTHONUNBUFFERED: "1",
  };
}
