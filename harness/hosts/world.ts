// What keeps a run from the user's files, servers and scheduler. python/supervisor builds it.
import { networkInterfaces } from "node:os";

/** What this system lets a supervisor do. */
export interface Abilities {
  /** Its own interpreter, with no shim of pyenv's before it. */
  python: string;
  traces: boolean;
  /** Calls could be held, but the system lets no process read another's memory. */
  isMemoryHidden: boolean;
  /** A process can have mounts of its own. */
  isolates: boolean;
  hasPrivateNetworks: boolean;
  hasLandlock: boolean;
  mostOpenFiles: number;
}

/** A folder or file of the sweep's, shown at another path. */
export interface Mount {
  source: string;
  target: string;
}

/** The whole machine through copy-on-write layers. What is written at a path lands at that path under `slot/upper`. */
export interface View {
  slot: string;
  workingFolder: string;
  /** These get their layers at once too, if they can. The rest get theirs when the run needs them. */
  folders: string[];
  /** The user's files that the run finds deleted, and their folders that it finds empty. */
  removed: string[];
  emptied: string[];
}

/** What a traced run may change, where it can have no layers. */
export interface Guard {
  /** The deepest folder that holds a path decides. */
  isWritable: Record<string, boolean>;
  /** Landlock refuses every change outside these, even one that the tracer cannot see. */
  kernelAllows?: string[];
  /** Nothing here may even be read. */
  hidden?: string;
  /** The run's home folder holds links to the entries of the real one. */
  home?: { mirror: string; real: string };
}

export interface FileWorld {
  view?: View;
  mounts?: Mount[];
  guard?: Guard;
}

/** A run reaches only itself and these ports of the real loopback. */
export interface Network {
  /** It has a network of its own. Otherwise the tracer refuses its other connections. */
  isPrivate: boolean;
  ports: number[];
  addresses: { name: string; address: string }[];
}

/** Programs of these names may not be started, but for the stand-ins. */
export interface SchedulerCommands {
  commands: string[];
  standIns: string[];
}

/** How a mounted bucket differs from a disk. python/supervisor/bucket_mount.py names each call. */
export interface MountRules {
  /** The name of each call's error. One with `null` seems to succeed, and does nothing. */
  errors: Record<string, string | null>;
  /** A sync uploads the file, as closing it does. */
  publishesOnSync: boolean;
}

/** For the interpreter that imports a program's libraries, which has no supervisor. */
export interface ImportWorld extends Pick<FileWorld, "view" | "mounts">, Pick<Guard, "kernelAllows"> {
  deniesSockets?: boolean;
}

/** A cluster's node may have an interface for each of its pods. */
const MOST_ADDRESSES = 16;

export function machineAddresses(): Network["addresses"] {
  return Object.entries(networkInterfaces())
    .flatMap(([name, all = []]) =>
      all.flatMap(({ address, internal, scopeid }) => (internal || scopeid ? [] : { name, address })),
    )
    .slice(0, MOST_ADDRESSES);
}
