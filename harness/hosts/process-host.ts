import { join } from "node:path";
import { type HostKind, LOOPBACK } from "./host.ts";
import { startProcess } from "./process.ts";

/** A plain process. It works everywhere, but `/opt/ml` is relocated and host names do not resolve. */
export const processHosts: HostKind = {
  name: "process",
  isolated: false,
  networkInterface: LOOPBACK,
  start: ({ disk, entrypoint = [], args, env, onLine }) =>
    startProcess([...entrypoint, ...args], {
      cwd: join(disk, "ml"),
      env: { HOME: join(disk, "home"), TMPDIR: join(disk, "tmp"), ...env, SAGEMAKER_BASE_DIR: join(disk, "ml") },
      onLine: (line, _stream, isFrame) => onLine(line, isFrame),
    }),
};
