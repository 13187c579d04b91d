import { execFileSync } from "node:child_process";

/** The suites import the compiled package, as its users do. */
export default function build(): void {
  execFileSync("npm", ["run", "--silent", "build"], { stdio: "inherit" });
}
