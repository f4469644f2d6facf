import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

process.chdir(process.env.SECATEUR_ROOT);

export function command(words, input) {
  return spawnSync(process.env.SECATEUR_COMMAND, words, { input, maxBuffer: Number.POSITIVE_INFINITY });
}

/** The command line's output and decisions. */
export function apply(request, options) {
  const { status, stdout, stderr } = command(["apply", "-", "--json", ...options], request);
  assert.equal(status, 0, String(stderr));
  return [stdout, JSON.parse(stderr)];
}

export function scratch(test) {
  const folder = mkdtempSync(join(tmpdir(), "secateur-"));
  test.after(() => rmSync(folder, { recursive: true }));
  return folder;
}
