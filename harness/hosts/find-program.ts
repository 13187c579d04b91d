import which from "which";

export function findProgram(name: string, path = process.env.PATH ?? ""): string | undefined {
  return which.sync(name, { path, nothrow: true }) ?? undefined;
}
