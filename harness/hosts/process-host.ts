import { join } from "node:path";
import { shippedFile } from "../base/package-files.ts";
import { type HostKind, type HostSpec, LOOPBACK } from "./host.ts";
import { startProcess } from "./process.ts";
import type { Python } from "./python.ts";

/** A plain process. It works everywhere, but `/opt/ml` is relocated and host names do not resolve. */
export const processHosts: HostKind = {
  name: "process",
  isolated: false,
  networkInterface: LOOPBACK,
  start({ disk, entrypoint = [], args, env, onLine }) {
    const own = {
      HOME: join(disk, "home"),
      TMPDIR: join(disk, "tmp"),
      SPOTCHECK_SCRATCH_ROOT: join(disk, "tmp", "spotcheck-scratch"),
    };
    return startProcess([...entrypoint, ...args], {
      cwd: join(disk, "ml"),
      env: { ...own, ...env, SAGEMAKER_BASE_DIR: join(disk, "ml") },
      onLine: (line, _stream, isFrame) => onLine(line, isFrame),
    });
  },
};

/**
 * The same under Landlock. A job is written for a machine that is thrown away: it installs packages, clears `/tmp` and
 * kills by name. Here the kernel keeps all that to the host's own disk and processes.
 */
export function confinedProcessHosts(python: Python): HostKind {
  const confine = ({ disk, mounts }: HostSpec) => {
    const writable = [disk, ...mounts.flatMap(({ source, readOnly }) => (readOnly ? [] : source))];
    return [python.executable, "-ISB", shippedFile("hosts/confined.py"), JSON.stringify(writable)];
  };
  return {
    ...processHosts,
    start: (spec) => processHosts.start({ ...spec, entrypoint: [...confine(spec), ...(spec.entrypoint ?? [])] }),
    isConfined: true,
  };
}

export const CONFINEMENT_EXPLAINED =
  "This host may write only under $SAGEMAKER_BASE_DIR, $TMPDIR and $HOME. Install bubblewrap for a private /opt/ml and /tmp, or set SPOTCHECK_HOSTS=process to let jobs change your real files.";
