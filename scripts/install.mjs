// Makes a fresh clone ready: npm packages, then the compiled harness. Plain JavaScript, since nothing is installed yet.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";

const npm = (...args) => execFileSync("npm", args, { stdio: "inherit" });
const stamp = "node_modules/.spotcheck-installed";
const wanted = createHash("sha256").update(readFileSync("package-lock.json")).digest("hex");

// The stamp is written last, so an interrupted install is done again.
if (!existsSync(stamp) || readFileSync(stamp, "utf8") !== wanted) {
  console.error("spotcheck: Installing npm packages");
  npm("ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error");
  writeFileSync(stamp, wanted);
}
npm("run", "--silent", "build");
