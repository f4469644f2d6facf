import copy
import enum
import json
import re
import sys
import threading
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from anthropic.types import ThinkingBlock
from conftest import ROOT, apply, command

from secateur import Policy, PolicyError, Pruner

CASES = json.loads((ROOT / "bindings/cases/index.json").read_text())
CLEAR = Policy.load(ROOT / "bindings/cases/clear.prune")
NO_RULES = Policy.compile("")
NOW = datetime(2030, 1, 1, tzinfo=timezone.utc)


def history(text="some long output"):
    return [
        {"role": "user", "content": "Read it."},
        {"role": "assistant", "content": [{"type": "toolCall", "id": "a", "name": "read", "arguments": {}}]},
        {"role": "toolResult", "toolCallId": "a", "content": [{"type": "text", "text": text}]},
        {"role": "assistant", "content": [{"type": "text", "text": "Done."}]},
    ]


def result(messages):
    return messages[2]["content"][0]["text"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_every_kind_of_request_gives_the_command_lines_output(case, tmp_path):
    data, state = Path(case["file"]).read_bytes(), tmp_path / "state"
    settings = [f"--set={k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in case["settings"].items()]
    options = ["--window=20000", "--idle=2h", f"--now={NOW.isoformat()}", f"--state={state}"]
    expected, decisions = apply(data, "--policy", case["policy"], *settings, *options)
    assert expected != data

    kinds = [bytes, bytes.decode] if case["file"].endswith(".jsonl") else [bytes, bytes.decode, json.loads]
    for kind in kinds:
        pruner, request = Pruner(Policy.load(case["policy"], case["settings"])), kind(data)
        pruned = pruner.prune(request, window=20_000, idle=timedelta(hours=2), now=NOW)
        assert pruned.request == kind(expected)
        assert pruned.decisions.to_dict() == decisions
        assert pruner.save() == state.read_text(encoding="utf-8")
        assert request == kind(data)


def test_unchanged_parts_are_shared():
    messages = history()
    assert Pruner(NO_RULES).prune(messages).request is messages
    pruned = Pruner(CLEAR).prune(messages).request
    assert [new is old for new, old in zip(pruned, messages, strict=True)] == [True, True, False, True]


def test_edits_last_through_a_saved_state_and_through_its_changes():
    pruner = Pruner(CLEAR)
    change = pruner.prune(history()).state_change
    for state in (pruner.save(), pruner.save().encode(), change):
        pruned = Pruner(NO_RULES, state).prune([*history(), {"role": "user", "content": "More."}])
        assert result(pruned.request) == "[read: gone] some"
        assert (pruned.decisions.new_edits, pruned.decisions.earlier_edits) == (0, 1)
        assert "1 earlier edit kept" in str(pruned.decisions)


def test_a_message_changed_in_place_is_read_again():
    pruner, messages = Pruner(CLEAR), history()
    pruner.prune(messages)
    messages[2]["content"][0]["text"] = "other output"
    messages.append({"role": "user", "content": "More."})
    assert result(pruner.prune(messages).request) == "[read: gone] othe"


def test_lone_surrogates_are_kept_where_nothing_is_edited():
    messages = history("a\ud83db and more")
    messages[0]["content"] = "half \udc00"
    pruned = Pruner(CLEAR).prune(messages).request
    assert (pruned[0]["content"], result(pruned)) == ("half \udc00", "[read: gone] a\ufffdb ")
    for ascii_only in (True, False):
        assert json.loads(Pruner(CLEAR).prune(json.dumps(messages, ensure_ascii=ascii_only)).request) == pruned


def test_sdk_models_and_subclasses_are_read_and_left_alone():
    role = enum.Enum("Role", {"USER": "user"}, type=str).USER
    request = json.loads(Path("bindings/cases/anthropic.json").read_bytes())
    expected = Pruner(CLEAR).prune(request).request
    messages = request["messages"]
    messages[2] = OrderedDict(role=role, content=tuple(messages[2]["content"]))
    messages[4]["content"][0] = ThinkingBlock(**messages[4]["content"][0])
    request["other"] = expected["other"] = {1: [2**80, float("inf"), b"\xff", None]}
    before = copy.deepcopy(request)
    assert Pruner(CLEAR).prune(request).request == expected
    assert request == before


def test_a_policy_error_has_the_excerpt_that_check_prints(tmp_path):
    path = tmp_path / "broken.prune"
    path.write_text('rule a {\n  select results | where agee > 3\n  replace with "x"\n}\n')
    with pytest.raises(PolicyError, match="where agee > 3") as raised:
        Policy.load(path)
    checked = command("check", path)
    assert str(raised.value).strip() in (checked.stdout + checked.stderr).decode()


def test_settings_warnings_and_models(tmp_path):
    with pytest.raises(PolicyError, match="tll"):
        Policy.load("default", {"tll": "1h"})
    assert "unused" in Policy.compile("let unused = 1").warnings[0]
    (tmp_path / "models").write_text("{models: {house: {window: 1234}}}")
    policy = Policy.load("default", {"ttl": timedelta(hours=1)}, models=tmp_path / "models")
    decisions = Pruner(policy).prune(history(), model="house", idle=60).decisions
    assert decisions.to_dict()["window"] == 1234
    assert "1h" in str(decisions)


def circular():
    messages = history()
    messages[0]["self"] = [messages, messages]
    return messages


@pytest.mark.parametrize(
    ("request_", "options", "error", "words"),
    [
        (b"", {}, ValueError, "empty"),
        (b'[{"role": "user"', {}, ValueError, "line 1"),
        (b"\xff", {}, ValueError, "UTF-8"),
        pytest.param("[" * 100_000, {}, ValueError, "deeper", id="deep"),
        ([1, 2], {}, ValueError, "^expected messages"),
        (circular(), {}, ValueError, "contains itself"),
        ([{"role": "user", "content": {1, 2}}], {}, TypeError, "set"),
        (None, {}, TypeError, "NoneType"),
        (history(), {"format": "xml"}, ValueError, "unknown format"),
        (history(), {"window": 0}, ValueError, "window"),
        (history(), {"idle": -1}, ValueError, "idle"),
        (history(), {"idle": float("nan")}, ValueError, "idle"),
        (history(), {"idle": "5m"}, TypeError, "Circumstances|number"),
        (history(), {"now": 5}, TypeError, "datetime"),
    ],
)
def test_bad_input_raises_and_leaves_the_state(request_, options, error, words):
    pruner = Pruner(CLEAR)
    with pytest.raises(error, match=words):
        pruner.prune(request_, **options)
    assert pruner.save() == Pruner(CLEAR).save()


def test_a_state_that_is_torn_or_newer_is_refused():
    state = Pruner(CLEAR).save()
    with pytest.raises(ValueError, match="corrupt state"):
        Pruner(CLEAR, state[:-5])
    with pytest.raises(ValueError, match="newer release"):
        Pruner(CLEAR, json.dumps({**json.loads(state), "version": 99}))


def test_threads_can_share_a_pruner():
    pruner = Pruner(CLEAR)

    def prune(number):
        return result(pruner.prune([*history(), {"role": "user", "content": str(number)}]).request)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(prune, range(100))) == {"[read: gone] some"}
    assert len(json.loads(pruner.save())["records"]) == 100


def test_other_threads_run_while_it_prunes():
    pruner, request = Pruner(CLEAR), json.dumps(history() * 5000).encode()
    go, ran = threading.Event(), []
    thread = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    # Now no thread is made to give up the GIL, so the other one runs only if pruning lets go of it.
    sys.setswitchinterval(1000)
    try:
        thread.start()
        go.set()
        assert any(pruner.prune(request) and ran for _ in range(100))
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_the_first_example_in_the_docs_prints_what_they_say(capsys):
    page = Path("docs/python.md").read_text(encoding="utf-8")
    code, output = re.search(r"```python\n(.*?)```\s+```text\n(.*?)```", page, re.DOTALL).groups()
    exec(code, {})
    assert capsys.readouterr().out == output


def test_a_state_of_version_1_goes_on_applying():
    state, request, sent = (ROOT / f"tests/stored/version-1/{name}.json" for name in ("state", "request", "sent"))
    saved, body, expected = state.read_text(), json.loads(request.read_text()), json.loads(sent.read_text())
    for _ in range(2):
        for one in (body, expected):
            one["messages"] += [{"role": "assistant", "content": "Done."}, {"role": "user", "content": "More."}]
        pruner = Pruner(NO_RULES, saved)
        assert pruner.prune(body).request == expected
        saved = pruner.save()


def test_a_guard_redacts_a_system_prompt_and_keeps_a_text_file_as_bytes():
    def body(word):
        document = {"format": "txt", "name": "notes", "source": {"bytes": f"Use {word}.".encode()}}
        return {"system": [{"text": word}], "messages": [{"role": "user", "content": [{"document": document}]}]}

    guard = Policy.compile(r'rule keys despite all { select prompts + results replace /sk-\w+/ with "[key]" }')
    assert Pruner(guard).prune(body("sk-123")).request == body("[key]")
