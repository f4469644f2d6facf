// Times the package beside its peers, on lists of messages in pi's format. Start it with ./bench.

import { readFileSync } from "node:fs";
import { loadavg } from "node:os";
import { basename } from "node:path";
import { pruneMessages } from "ai";
import { Policy, Pruner } from "secateur";

const ROUNDS = 5;
const STEPS = 64;
const ROUND_MS = 150;
const policy = Policy.load("default");
// The cache is cold, the window is filling and thinking is not bound, so the policy makes its edits.
const COLD = { model: "claude-sonnet-4-5", idleMs: 3_600_000 };
const WARM = { ...COLD, idleMs: 5_000 };

/** The best time of each case. They take turns, so that a busy moment does not fall on one alone. */
async function best(cases) {
  const times = cases.map(() => Number.POSITIVE_INFINITY);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, { prepare, run, requests = 1 }] of cases.entries()) {
      for (const end = performance.now() + ROUND_MS; performance.now() < end; ) {
        const prepared = prepare?.();
        const start = performance.now();
        run(prepared);
        times[index] = Math.min(times[index], (performance.now() - start) / requests);
        await new Promise(setImmediate);
      }
    }
  }
  return times;
}

function toModelMessage({ role, content, toolCallId, toolName }) {
  if (role === "toolResult") {
    const output = { type: "text", value: content.map((block) => block.text ?? "").join("\n") };
    return { role: "tool", content: [{ type: "tool-result", toolCallId, toolName, output }] };
  }
  const part = (block) =>
    ({
      toolCall: { type: "tool-call", toolCallId: block.id, toolName: block.name, input: block.arguments },
      thinking: { type: "reasoning", text: block.thinking },
    })[block.type] ?? block;
  return { role: role === "assistant" ? role : "user", content: Array.isArray(content) ? content.map(part) : "" };
}

async function compare(title, peers, ours) {
  const times = await best([...peers, ...ours]);
  console.log(`  ${title}`);
  for (const [index, { name }] of [...peers, ...ours].entries()) {
    const ratios = peers.map((peer, rank) => `${(times[rank] / times[index]).toFixed(2)}x ${peer.short}`);
    const line = `    ${name.padEnd(34)}${times[index].toFixed(2).padStart(9)} ms`;
    console.log(index < peers.length ? line : `${line}   ${ratios.join(", ")}`);
  }
}

/** A first request, which makes the edits, and a step after some earlier ones, which carries them. */
function secateur(earlier, request) {
  const afterEarlier = () => {
    const pruner = new Pruner(policy);
    for (const [index, request] of earlier.entries()) pruner.prune(request, index === 0 ? COLD : WARM);
    return pruner;
  };
  return [
    { name: "Secateur, first request", run: () => new Pruner(policy).prune(request, COLD) },
    { name: "Secateur, next step", prepare: afterEarlier, run: (pruner) => pruner.prune(request, WARM) },
  ];
}

/** The newest requests in turn, with their garbage collection. A shorter one counts as its share of the whole. */
function manySteps(messages, bytes, replies) {
  const ends = replies.slice(-STEPS - 2).map((reply) => Buffer.byteLength(JSON.stringify(messages.slice(0, reply))));
  const list = Buffer.from(bytes);
  const step = (pruner, end, options) => {
    list.write("]", end - 1);
    pruner.prune(list.subarray(0, end), options);
    list.write(",", end - 1);
    return pruner;
  };
  return {
    name: `Secateur, mean of ${ends.length - 2} steps`,
    requests: ends.slice(2).reduce((sum, end) => sum + end / bytes.length, 0),
    prepare: () => step(step(new Pruner(policy), ends[0], COLD), ends[1], WARM),
    run: (pruner) => ends.slice(2).map((end) => step(pruner, end, WARM)),
  };
}

console.log(`Node ${process.versions.node}, load ${loadavg()[0].toFixed(1)}; a ratio is the peer's time over ours`);
for (const file of process.argv.slice(2)) {
  const messages = JSON.parse(readFileSync(file));
  const bytes = Buffer.from(JSON.stringify(messages));
  // A small file gets a small window, so that it too is pruned.
  COLD.window = WARM.window = Math.min(200_000, Math.ceil(bytes.length / 4));
  const replies = [...messages.keys()].filter((index) => messages[index].role === "assistant");
  const earlier = replies.slice(-2).map((reply) => messages.slice(0, reply));
  const modelMessages = messages.map(toModelMessage);
  const modelBytes = Buffer.from(JSON.stringify(modelMessages));
  const prune = (messages) => pruneMessages({ messages, toolCalls: "before-last-6-messages" });
  const roundTrip = (bytes, change) => Buffer.from(JSON.stringify(change(JSON.parse(bytes.toString()))));

  console.log(
    `${basename(file)}, ${(bytes.length / 1e6).toFixed(2)} MB: ${new Pruner(policy).prune(bytes, COLD).decisions}`,
  );
  await compare(
    "bytes to bytes",
    [
      { name: "JSON.parse and JSON.stringify", short: "JSON", run: () => roundTrip(bytes, (same) => same) },
      { name: "the same with pruneMessages", short: "AI SDK", run: () => roundTrip(modelBytes, prune) },
    ],
    [
      ...secateur(
        earlier.map((request) => Buffer.from(JSON.stringify(request))),
        bytes,
      ),
      manySteps(messages, bytes, replies),
    ],
  );
  await compare(
    "objects to objects",
    [
      { name: "JSON.stringify and JSON.parse", short: "JSON", run: () => JSON.parse(JSON.stringify(messages)) },
      { name: "pruneMessages", short: "AI SDK", run: () => prune(modelMessages) },
    ],
    secateur(earlier, messages),
  );
}
