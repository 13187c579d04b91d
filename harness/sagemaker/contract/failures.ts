import { messageOf } from "../../base/errors.ts";

const COMPILER_PATHS = [
  "tensorflow/compiler/xla",
  "tensorflow/compiler/tf2xla",
  "tensorflow/python/compiler/xla",
  "torch_xla/",
];

export const MPI_REMEDY =
  "install openmpi and mpi4py from conda-forge into the Python environment that jobs use, or apt-get install openmpi-bin and pip install mpi4py";

export const mentionsCompiler = (text: string): boolean => COMPILER_PATHS.some((path) => text.includes(path));

/** The submitted code is at fault. Its message is the whole failure file. */
export class UserError extends Error {}

/** An exception that a framework module raised in Python. */
export class ModuleError extends Error {
  constructor(
    message: string,
    readonly trace: string,
    readonly errno: unknown,
  ) {
    super(message);
  }
}

export interface Failure {
  text: string;
  exitCode: number;
}

export function failureOf(error: unknown): Failure {
  if (error instanceof UserError) return { text: error.message, exitCode: 1 };
  // Only Python's trace means anything to the job's owner.
  const trace = error instanceof ModuleError ? `${error.trace}\n` : "";
  const heading = mentionsCompiler(trace) ? "SMTrainingCompiler Error:" : "Framework Error:";
  return { text: `${heading} \n${trace}${messageOf(error)}`, exitCode: exitCodeOf(error) };
}

// An errno of 0 or 256 would read as success.
function exitCodeOf(error: unknown): number {
  const { errno, cause } = (error ?? {}) as { errno?: unknown; cause?: unknown };
  if (errno === undefined && cause) return exitCodeOf(cause);
  // Node negates the system's numbers.
  const code = error instanceof ModuleError ? Number(errno) : -Number(errno);
  return Number.isInteger(code) && code > 0 && code < 256 ? code : 1;
}
