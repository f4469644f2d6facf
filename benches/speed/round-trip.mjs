// The least that a JavaScript pruner does: bytes to objects and back.
// With `time`, prints the best of several runs in milliseconds. Without, acts as a command would.
import { readFileSync, writeFileSync } from "node:fs";

const [file, mode] = process.argv.slice(2);
const bytes = readFileSync(file);
const again = (text) => JSON.stringify(JSON.parse(text));
const roundTrip = () => {
  const text = bytes.toString();
  return Buffer.from(file.endsWith(".jsonl") ? text.trimEnd().split("\n").map(again).join("\n") : again(text));
};

if (mode === "time") {
  let best = Infinity;
  for (let run = 0, end = performance.now() + 400; run < 3 || performance.now() < end; run++) {
    const start = performance.now();
    roundTrip();
    best = Math.min(best, performance.now() - start);
  }
  console.log(best);
} else {
  writeFileSync(1, roundTrip());
}
