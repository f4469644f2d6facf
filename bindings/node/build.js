// Builds dist/: the addon for this platform, and the TypeScript around it. Arguments go to cargo
// in place of --release.

import { execFileSync, execSync } from "node:child_process";
import { copyFileSync, mkdirSync, rmSync } from "node:fs";

const profile = process.argv.length > 2 ? process.argv.slice(2) : ["--release"];
const report = execFileSync("cargo", ["build", "--message-format=json-render-diagnostics", ...profile], {
  encoding: "utf8",
  maxBuffer: Number.POSITIVE_INFINITY,
  stdio: ["ignore", "pipe", "inherit"],
});
const messages = report
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line));
const [library] = messages.findLast((message) => message.target?.kind.includes("cdylib")).filenames;

rmSync("dist", { recursive: true, force: true });
mkdirSync("dist");
copyFileSync(library, `dist/secateur.${process.platform}-${process.arch}.node`);
execSync("tsc", { stdio: "inherit" });
