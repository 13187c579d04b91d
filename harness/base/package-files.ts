import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";

// This file is two levels down both as source and when compiled.
export const packageRoot = fileURLToPath(new URL("../..", import.meta.url));

/** Whether this is the copy that the Python wheel carries. */
export const isInWheel = basename(packageRoot) === "_harness";

/** A script that runs as its own Node process, and so must be the compiled one. */
export const compiledScript = (path: string): string => join(packageRoot, "dist", path);

/** A file that ships as it is written, such as a Python helper. */
export const shippedFile = (path: string): string => join(packageRoot, "harness", path);
