import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Policy, Pruner } from "secateur";
import { apply, command, scratch } from "./support.js";

const CLEAR = Policy.load("bindings/cases/clear.prune");
const NO_RULES = Policy.compile("");
const NOW = new Date("2030-01-01T00:00:00Z");
const MORE = { role: "user", content: "More." };

const history = (text = "some long output") => [
  { role: "user", content: "Read it." },
  { role: "assistant", content: [{ type: "toolCall", id: "a", name: "read", arguments: {} }] },
  { role: "toolResult", toolCallId: "a", content: [{ type: "text", text }] },
  { role: "assistant", content: [{ type: "text", text: "Done." }] },
];
const result = (messages) => messages[2].content[0].text;

for (const { file, policy, settings } of JSON.parse(readFileSync("bindings/cases/index.json"))) {
  test(`every kind of request gives the command line's output: ${file}`, (t) => {
    const [data, state] = [readFileSync(file), join(scratch(t), "state")];
    const set = Object.entries(settings).map(([k, v]) => `--set=${k}=${typeof v === "string" ? v : JSON.stringify(v)}`);
    const options = ["--window=20000", "--idle=2h", `--now=${NOW.toISOString()}`, `--state=${state}`];
    const [expected, decisions] = apply(data, ["--policy", policy, ...set, ...options]);
    assert.notDeepEqual(expected, data);

    for (const kind of file.endsWith(".jsonl") ? [Buffer.from, String] : [Buffer.from, String, JSON.parse]) {
      const [pruner, request] = [new Pruner(Policy.load(policy, settings)), kind(data)];
      const pruned = pruner.prune(request, { window: 20_000, idleMs: 7_200_000, now: NOW });
      assert.deepEqual(pruned.request, kind(expected));
      assert.deepEqual(pruned.decisions.toJSON(), decisions);
      assert.equal(pruner.save(), readFileSync(state, "utf8"));
      assert.deepEqual(request, kind(data));
    }
  });
}

test("unchanged parts are shared", () => {
  const messages = history();
  assert.equal(new Pruner(NO_RULES).prune(messages).request, messages);
  const shared = new Pruner(CLEAR).prune(messages).request.map((message, index) => message === messages[index]);
  assert.deepEqual(shared, [true, true, false, true]);
});

test("edits last through a saved state and through its changes", () => {
  const pruner = new Pruner(CLEAR);
  const { stateChange } = pruner.prune(history());
  for (const state of [pruner.save(), new TextEncoder().encode(pruner.save()), stateChange]) {
    const { request, decisions } = new Pruner(NO_RULES, state).prune([...history(), MORE]);
    assert.equal(result(request), "[read: gone] some");
    assert.deepEqual([decisions.newEdits, decisions.earlierEdits], [0, 1]);
    assert.match(String(decisions), /1 earlier edit kept/);
  }
});

test("objects give what their JSON gives, however they are changed in place", () => {
  let seed = 1;
  const pick = (list) => {
    seed = (seed * 48271) % 2147483647;
    return list[seed % list.length];
  };
  const containers = (value) =>
    typeof value === "object" && value ? [value, ...Object.values(value).flatMap(containers)] : [];
  const values = () => ["text", "漢字😀", 1, true, null, undefined, [], {}, MORE.content, ...history(`${seed}`)];
  const outcome = (pruner, request) => {
    try {
      const pruned = pruner.prune(request, { now: NOW });
      const json = typeof request === "string" ? JSON.parse(pruned.request) : pruned.request;
      return [JSON.parse(JSON.stringify(json)), pruned.decisions.toJSON(), pruned.stateChange];
    } catch (error) {
      return error.code;
    }
  };
  let edits = 0;
  for (let run = 0; run < 40; run++) {
    const [objects, text, messages] = [new Pruner(CLEAR), new Pruner(CLEAR), [...history(), ...history("other")]];
    const request = run % 2 ? messages : { model: "gpt-4o", messages, tools: [] };
    for (let step = 0; step < 20; step++) {
      const expected = outcome(text, JSON.stringify(request));
      assert.deepEqual(outcome(objects, request), expected);
      edits += expected[1]?.new_edits ?? 0;
      const target = pick(containers(request));
      const key = pick([...Object.keys(target), Array.isArray(target) ? target.length : "text"]);
      if (pick([true, true, false])) target[key] = pick(values());
      else if (Array.isArray(target)) target.splice(key, 1);
      else delete target[key];
    }
  }
  assert.ok(edits > 100);
});

test("an object with toJSON is read afresh each time, and left alone", () => {
  const [pruner, messages] = [new Pruner(CLEAR), history()];
  let text = "first output";
  messages[2] = Object.freeze({ toJSON: () => history(text)[2] });
  assert.equal(result(pruner.prune(messages).request), "[read: gone] firs");
  text = "second output";
  assert.equal(result(pruner.prune([...messages, MORE]).request), "[read: gone] seco");
});

test("lone surrogates are kept where nothing is edited", () => {
  const messages = history("a\ud83db and more");
  messages[0].content = "half \udc00";
  const { request } = new Pruner(CLEAR).prune(messages);
  assert.deepEqual([request[0].content, result(request)], ["half \udc00", "[read: gone] a\ufffdb "]);
  const escaped = JSON.stringify(messages);
  for (const text of [escaped, escaped.replace("\\udc00", "\udc00")]) {
    assert.deepEqual(JSON.parse(new Pruner(CLEAR).prune(text).request), request);
  }
});

test("a policy error has the excerpt that check prints", (t) => {
  const path = join(scratch(t), "broken.prune");
  writeFileSync(path, 'rule a {\n  select results | where agee > 3\n  replace with "x"\n}\n');
  const { stdout, stderr } = command(["check", path]);
  assert.throws(() => Policy.load(path), { code: "ERR_SECATEUR_POLICY", message: /where agee > 3/ });
  assert.throws(
    () => Policy.load(path),
    ({ message }) => `${stdout}${stderr}`.includes(message.trim()),
  );
});

test("settings, warnings and models", (t) => {
  assert.throws(() => Policy.load("default", { tll: "1h" }), { code: "ERR_SECATEUR_POLICY", message: /tll/ });
  assert.match(Policy.compile("let unused = 1").warnings[0], /unused/);
  const models = join(scratch(t), "models");
  writeFileSync(models, "{models: {house: {window: 1234}}}");
  const { decisions } = new Pruner(Policy.load("default", {}, { models })).prune(history(), { model: "house" });
  assert.equal(decisions.toJSON().window, 1234);
});

test("bad input throws, and leaves the pruner as it was", () => {
  const circular = history();
  circular[3].self = circular;
  const input = (message) => ({ code: "ERR_SECATEUR_INPUT", message });
  const pruner = new Pruner(CLEAR);
  for (const [request, options, error] of [
    [new Uint8Array(), {}, input(/empty/)],
    ['[{"role": "user"', {}, input(/line 1/)],
    [Buffer.of(0xff), {}, input(/UTF-8/)],
    ["[".repeat(100_000), {}, input(/deeper/)],
    [[1, 2], {}, input(/^expected messages/)],
    [circular, {}, TypeError],
    [[{ role: "user", content: 1n }], {}, TypeError],
    [null, {}, TypeError],
    [history(), { format: "xml" }, input(/unknown format/)],
    [history(), { window: 0 }, input(/window/)],
    [history(), { idleMs: Number.NaN }, input(/idleMs/)],
    [history(), { now: new Date("never") }, input(/now/)],
    [history(), { idleMs: "5m" }, TypeError],
    [history(), { idle: 5 }, TypeError],
  ]) {
    assert.throws(() => pruner.prune(request, options), error);
    assert.equal(pruner.save(), new Pruner(CLEAR).save());
  }
  assert.throws(() => pruner.load(pruner.save().slice(0, -5)), input(/corrupt state/));
  assert.throws(() => new Pruner("default"), TypeError);
  assert.equal(result(pruner.prune(history()).request), "[read: gone] some");
});

test("the examples in the docs print what they say", () => {
  const examples = [...readFileSync("docs/node.md", "utf8").matchAll(/```js\n(.*?)```\s+```text\n(.*?)```/gs)];
  assert.equal(examples.length, 2);
  for (const [, code, output] of examples) {
    const path = join(import.meta.dirname, "example.js");
    writeFileSync(path, code);
    assert.equal(execFileSync(process.execPath, [path], { encoding: "utf8" }), output);
  }
});

test("a state of version 1 goes on applying, whole or change by change", () => {
  const stored = (name) => readFileSync(`tests/stored/version-1/${name}.json`, "utf8");
  const state = JSON.parse(stored("state"));
  const longer = (body, steps) => body.replace(/\n]}/, `${', {"role": "user", "content": "More."}'.repeat(steps)}\n]}`);
  for (const saved of [[state], state.records.map((record) => ({ ...state, records: [record] }))]) {
    const changes = saved.map((change) => JSON.stringify(change));
    for (const steps of [1, 2]) {
      const pruner = new Pruner(NO_RULES);
      for (const change of changes) pruner.load(change);
      const { request, stateChange } = pruner.prune(longer(stored("request"), steps));
      assert.deepEqual(JSON.parse(request), JSON.parse(longer(stored("sent"), steps)));
      changes.push(stateChange);
    }
  }
});

test("objects lose an argument, reasoning and the id that is tied to it, as bytes do", () => {
  const input = [
    { type: "reasoning", id: "rs_1", summary: [], encrypted_content: "sealed" },
    { type: "function_call", id: "fc_1", call_id: "a", name: "write", arguments: '{"path":"a","content":"long"}' },
    { type: "function_call_output", call_id: "a", output: "ok" },
    { role: "assistant", content: "Done." },
    MORE,
  ];
  const policy = Policy.compile("rule a { select thinking remove } rule b { select calls remove args.content }");
  const { request } = new Pruner(policy).prune({ model: "gpt-6-sol", input });
  assert.deepEqual(request.input[0], { type: "function_call", call_id: "a", name: "write", arguments: '{"path":"a"}' });
  assert.deepEqual(
    request,
    JSON.parse(new Pruner(policy).prune(JSON.stringify({ model: "gpt-6-sol", input })).request),
  );
  assert.equal(input[1].id, "fc_1");
});

test("a guard redacts a system message and keeps a text file as bytes", () => {
  const messages = (word) => [
    { role: "system", content: word },
    { role: "user", content: [{ type: "file", mediaType: "text/plain", data: Buffer.from(`Use ${word}.`) }] },
  ];
  const guard = Policy.compile('rule keys despite all { select prompts + results replace /sk-[0-9]+/ with "[key]" }');
  assert.deepEqual(new Pruner(guard).prune(messages("sk-123")).request, messages("[key]"));
});
