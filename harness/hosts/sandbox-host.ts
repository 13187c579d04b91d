import { existsSync, readdirSync, readlinkSync, realpathSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { type HostKind, type HostSpec, LOOPBACK, ML_ROOT, type Mount } from "./host.ts";
import { runTool, startProcess } from "./process.ts";
import { signalIfAlive } from "./process-table.ts";

const HOME = "/opt/home";
const ISOLATION = ["--die-with-parent", "--unshare-pid", "--as-pid-1", "--unshare-uts", "--unshare-ipc"];
const KERNEL_FOLDERS = ["--dev-bind", "/dev", "/dev", "--tmpfs", "/dev/shm", "--proc", "/proc"];

/**
 * A bubblewrap sandbox: its own name, `/opt/ml`, `/tmp` and home, with the rest of this machine read-only.
 * `runtime` lists folders that must stay visible even if they lie in a replaced one.
 */
export function sandboxHosts(bwrap: string, runtime: string[]): HostKind {
  return {
    name: "sandbox",
    isolated: true,
    networkInterface: LOOPBACK,
    async start(spec) {
      const args = [...ISOLATION, "--hostname", spec.name, ...fileSystem(spec, runtime), "--chdir", ML_ROOT];
      const sandbox = await startProcess([bwrap, ...args, "--", ...(spec.entrypoint ?? []), ...spec.args], {
        env: { HOME, ...spec.env },
        onLine: (line, _stream, isFrame) => spec.onLine(line, isFrame),
      });
      return {
        ...sandbox,
        // bubblewrap itself would die of the signal and take the job with it.
        async signal(signal) {
          for (const pid of sandbox.children()) signalIfAlive(pid, signal);
        },
      };
    },
  };
}

/** Throws where namespaces are forbidden, as in many containers. */
export async function probeSandbox(bwrap: string): Promise<void> {
  await runTool([bwrap, ...ISOLATION, "--ro-bind", "/", "/", ...KERNEL_FOLDERS, "true"]);
}

function fileSystem({ disk, peers, mounts }: HostSpec, runtime: string[]): string[] {
  const hostsFile = join(disk, "hosts");
  writeFileSync(hostsFile, `127.0.0.1 localhost\n${peers.map((name) => `127.0.0.1 ${name}\n`).join("")}`);
  const hidden = [tmpdir(), join(homedir(), ".aws")]
    .filter(existsSync)
    .map((path) => realpathSync(path))
    .filter((path) => path !== "/tmp");
  const own: Mount[] = [
    { source: join(disk, "ml"), target: ML_ROOT },
    { source: join(disk, "home"), target: HOME },
    { source: join(disk, "tmp"), target: "/tmp" },
  ];
  const covered = runtime.filter(
    (path) => ["/tmp", ...hidden].some((folder) => path.startsWith(`${folder}/`)) && existsSync(path),
  );
  return [
    ...mirror("/", ["/dev", "/proc", ...[...own, ...mounts].map(({ target }) => target)]),
    ...KERNEL_FOLDERS,
    ...own.flatMap(bind),
    ...hidden.flatMap((path) => ["--tmpfs", path]),
    ...covered.flatMap((path) => bind({ source: path, target: path, readOnly: true })),
    ...mounts.flatMap(bind),
    ...bind({ source: hostsFile, target: realpathSync("/etc/hosts"), readOnly: true }),
  ];
}

const bind = ({ source, target, readOnly }: Mount) => [readOnly ? "--ro-bind" : "--bind", source, target];

/** A mount point cannot be made in a read-only folder, so the folders above one are rebuilt entry by entry. */
function mirror(folder: string, mountPoints: string[]): string[] {
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    if (mountPoints.includes(path)) return [];
    if (entry.isSymbolicLink()) return ["--symlink", readlinkSync(path), path];
    if (mountPoints.some((point) => point.startsWith(`${path}/`))) return mirror(path, mountPoints);
    return ["--ro-bind-try", path, path];
  });
}
