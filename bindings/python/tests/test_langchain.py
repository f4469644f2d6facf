"""A real agent runs a tool loop against a mock of Anthropic's API."""

import asyncio
import json
import re
import threading
from collections import OrderedDict
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from conftest import apply
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from secateur import Policy
from secateur.langchain import SecateurMiddleware

CLEAR = "bindings/cases/clear.prune"
MARKER = {"type": "ephemeral"}
IMAGE = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}
# The gate is open for one request only, so what later ones carry comes from the state.
ONCE = Policy.compile('when count(results) == 2 { rule clear { select results | where sent replace with "gone" } }')


class Model(BaseHTTPRequestHandler):
    """Thinks, and reads two files for each prompt."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        step = sum(message["role"] == "assistant" for message in request["messages"])
        call = {"type": "tool_use", "id": f"call_{step}", "name": "read", "input": {"number": step}}
        thinking = {"type": "thinking", "thinking": "Let me see.", "signature": f"sealed {step}"}
        content = [thinking, {"type": "text", "text": "Done."} if step % 3 == 2 else call]
        usage = {"input_tokens": 10, "output_tokens": 10}
        if request.get("cache_control", {}).get("ttl") == "1h":
            usage["cache_creation"] = {"ephemeral_1h_input_tokens": 5, "ephemeral_5m_input_tokens": 0}
        reply = {"id": f"reply_{step}", "role": "assistant", "model": request["model"], "content": content}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({**reply, "type": "message", "usage": usage}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Model) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@tool
def read(number: int):
    """Reads a file."""
    text = f"text of file {number}"
    return [{"type": "text", "text": text}, {**IMAGE, "cache_control": MARKER}] if number == 1 else text


def chat_model(server, name="claude-sonnet-4-5"):
    url = f"http://127.0.0.1:{server.server_port}"
    return ChatAnthropic(model=name, base_url=url, api_key="dummy", max_retries=0, max_tokens=100)


def results(request):
    blocks = [block for m in request["messages"] if isinstance(m["content"], list) for block in m["content"]]
    return [block["content"] for block in blocks if block["type"] == "tool_result"]


def two_turns(server, model, middleware):
    agent, messages = create_agent(model, [read], system_prompt="Be brief.", middleware=middleware), []
    for prompt in (["Look.", {**IMAGE, "extras": {"cache_control": MARKER}}], "Again."):
        messages = agent.invoke({"messages": [*messages, HumanMessage(prompt)]})["messages"]
    requests, server.requests = server.requests, []
    return requests


@pytest.mark.parametrize("output_version", ["v0", "v1"])
@pytest.mark.parametrize(
    ("name", "thinking", "signatures", "cleared"),
    [("claude-sonnet-4-5", "keep", 5, 3), ("claude-next", "keep", 5, 0), ("claude-next", "drop", 3, 2)],
)
def test_the_model_gets_what_the_command_line_would_send(
    server, tmp_path, name, thinking, signatures, cleared, output_version
):
    model = chat_model(server, name).model_copy(update={"output_version": output_version})
    unpruned = two_turns(server, model, [])
    sent = two_turns(server, model, [SecateurMiddleware(Policy.load(CLEAR, {"signed_thinking": thinking}))])
    options = ["--policy", CLEAR, f"--set=signed_thinking={thinking}", f"--state={tmp_path / 'state'}"]
    assert sent == [json.loads(apply(json.dumps(request).encode(), *options)[0]) for request in unpruned]
    last = json.dumps(sent[-1])
    assert (last.count("sealed"), last.count("gone"), last.count("cache_control")) == (signatures, cleared, 2)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_edits_last_across_steps_and_checkpoints(server, asynchronous):
    saver, thread = InMemorySaver(), {"configurable": {"thread_id": "one"}}

    async def run():
        for prompt in ("Look.", "Again."):
            agent = create_agent(chat_model(server), [read], middleware=[SecateurMiddleware(ONCE)], checkpointer=saver)
            turn = {"messages": [prompt]}
            state = await agent.ainvoke(turn, thread) if asynchronous else agent.invoke(turn, thread)
        return state

    assert asyncio.run(run())["messages"][2].content == "text of file 0"
    assert [results(request)[0] for request in server.requests[1:]] == ["text of file 0", *["gone"] * 4]
    for earlier, later in zip(server.requests[3:], server.requests[4:], strict=False):
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]


def test_the_caches_lifetime_is_known_in_either_order(server):
    for order in (1, -1):
        seen = []
        middleware = [AnthropicPromptCachingMiddleware(ttl="1h"), SecateurMiddleware(on_decisions=seen.append)]
        two_turns(server, chat_model(server), middleware[::order])
        assert seen[-1].to_dict()["cache_ttl_ms"] == 3_600_000


def test_the_example_in_the_docs_runs(server):
    code = re.findall(r"```python\n(.*?)```", Path("docs/python.md").read_text(encoding="utf-8"), re.DOTALL)[-1]
    names = {"model": chat_model(server), "tools": [read]}
    exec(code, names)
    assert "secateur" in names["agent"].invoke({"messages": ["Look."]})["messages"][-1].response_metadata


def step(middleware, messages):
    """What the model is sent, and its reply."""
    sent = []

    def handler(request):
        sent.extend(request.messages)
        return ModelResponse([AIMessage("Done.")])

    response = middleware.wrap_model_call(
        ModelRequest(model=FakeListChatModel(responses=[]), messages=messages), handler
    )
    return sent, response.result[0]


def one_read(content="some long output"):
    call = {"id": "a", "name": "read", "args": {}}
    return [HumanMessage("Look."), AIMessage("", tool_calls=[call]), ToolMessage(content, tool_call_id="a")]


@pytest.mark.parametrize(
    "fields",
    [
        {"content": [{"type": "reasoning", "reasoning": "Hm.", "extras": {"signature": "sealed"}}, "Read."]},
        {"content": [{"type": "reasoning_content", "reasoning_content": {"signature": "sealed"}}, "Read."]},
        {"content": [{"type": "non_standard", "value": {"type": "redacted_thinking", "data": "sealed"}}, "Read."]},
        {"content": "Read.", "additional_kwargs": {"thinking_blocks": [{"type": "thinking", "signature": "sealed"}]}},
        {"content": "Read.", "additional_kwargs": {"reasoning_details": [{"signature": "sealed"}]}},
    ],
)
def test_signed_thinking_is_found_wherever_an_integration_keeps_it(fields):
    alone = AIMessage([{"type": "thinking", "thinking": "Hm."}])
    messages = [*one_read(), alone, AIMessage(**fields), HumanMessage("More.")]
    keep = SecateurMiddleware(Policy.load(CLEAR, {"signed_thinking": "keep"}), model="claude-next")
    assert step(keep, messages)[0] == messages
    sent, _ = step(SecateurMiddleware(CLEAR, model="claude-next"), messages)
    assert [message.text for message in sent] == ["Look.", "", "[read: gone] some", "Read.", "More."]
    assert "sealed" not in repr(sent)
    assert "sealed" in repr(messages)


@pytest.mark.parametrize(("kind", "text"), [("direct", "[read: gone] some"), ("code_execution", "some long output")])
def test_a_result_that_a_program_will_parse_is_left_alone(kind, text):
    caller = {"caller": {"type": kind, "tool_id": "program"}}
    for block in ({"type": "tool_use", "id": "a", **caller}, {"type": "tool_call", "id": "a", "extras": caller}):
        messages = [*one_read(), AIMessage("Done.")]
        messages[1].content = [block]
        assert step(SecateurMiddleware(CLEAR), messages)[0][2].content == text


def test_blocks_that_no_rule_touches_keep_their_form():
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    file = {"type": "file", "base64": "AAAA", "mime_type": "application/pdf"}
    policy = Policy.compile('rule pictures { select results replace images with "[image]" }')
    sent, _ = step(SecateurMiddleware(policy), one_read(["bare", picture, file]))
    assert sent[2].content == ["bare", {"type": "text", "text": "[image]"}, file]


def test_a_changed_message_and_a_fork_get_no_stale_edit():
    policy = Policy.compile('when turns == 0 { rule clear { select results replace with "gone" } }')
    middleware, messages, more = SecateurMiddleware(policy), one_read(), HumanMessage("More.")
    _, reply = step(middleware, messages)
    assert step(middleware, [*messages, reply, more])[0][2].content == "gone"
    assert step(middleware, [*messages, AIMessage("Another."), more])[0][2].content == "some long output"
    messages[2].content = "corrected"
    assert step(middleware, [*messages, reply, more])[0][2].content == "corrected"


@pytest.mark.parametrize(
    "change",
    [
        lambda messages: messages[1].tool_calls[0]["args"].update(flag=True),
        lambda messages: messages[1].tool_calls[0]["args"]["list"].append(2),
        lambda messages: messages[1].tool_calls[0]["args"]["opaque"].update(key=2),
        lambda messages: messages[2].content[0].update(text="corrected"),
        lambda messages: setattr(messages[2], "status", "error"),
        lambda messages: messages.insert(0, HumanMessage("Hello.")),
    ],
)
@pytest.mark.parametrize("opaque", [dict, OrderedDict])
def test_a_change_in_place_is_seen_as_a_new_middleware_sees_it(change, opaque):
    policy = Policy.compile('rule show { select results | where sent replace with "{args} {error} {turn} {text}" }')
    messages = one_read([{"type": "text", "text": "output"}])
    messages[1].tool_calls[0]["args"].update(flag=1, list=[1], opaque=opaque(key=1))
    middleware = SecateurMiddleware(policy)
    messages += [step(middleware, messages)[1], HumanMessage("More.")]
    before = step(SecateurMiddleware(policy), messages)[0][-3].text
    change(messages)
    sent, _ = step(middleware, messages)
    assert sent == step(SecateurMiddleware(policy), messages)[0]
    assert sent[-3].text != before


def test_a_history_whose_start_was_summarised_is_pruned_afresh():
    middleware, messages = SecateurMiddleware(CLEAR), [HumanMessage("Hello.")]
    messages += [step(middleware, messages)[1], *one_read()]
    messages += [step(middleware, messages)[1], HumanMessage("More.")]
    assert step(middleware, [HumanMessage("A summary."), *messages[3:]])[0][2].content == "[read: gone] some"


def test_replies_that_hold_a_state_of_version_1_keep_their_edits():
    state = json.loads(Path("tests/stored/version-1/state.json").read_text())
    changes = [json.dumps({**state, "records": [record]}) for record in state["records"]]
    messages = [HumanMessage("Find the order.")]
    for number in range(2):
        call = {"id": f"call_{number}", "name": "order", "args": {"id": 1234567890123456789 + number}}
        messages.append(AIMessage("", tool_calls=[call], response_metadata={"secateur": changes[number]}))
        messages.append(ToolMessage(f"order {number}, key sk_{number}", tool_call_id=call["id"]))
    messages += [AIMessage("Done.", response_metadata={"secateur": changes[2]}), HumanMessage("More.")]
    for _ in range(2):
        sent, reply = step(SecateurMiddleware("instructions"), messages)
        assert [sent[2].content, sent[4].content] == ["order 0, key [key]", "order 1, key [key]"]
        messages += [reply, HumanMessage("More.")]


def decisions_with(messages, policy="default", **attributes):
    seen = []
    request = ModelRequest(model=SimpleNamespace(**attributes), messages=messages)
    middleware = SecateurMiddleware(policy, on_decisions=seen.append)
    middleware.wrap_model_call(request, lambda _: ModelResponse([AIMessage("Done.")]))
    return seen[0].to_dict()


@pytest.mark.parametrize(
    ("attributes", "fact", "value"),
    [
        ({"model_name": "gpt-5.6", "prompt_cache_options": {"ttl": "12h"}}, "cache_ttl_ms", 43_200_000),
        ({"model_name": "gpt-5.4", "model_kwargs": {"prompt_cache_retention": "in_memory"}}, "cache_ttl_ms", 300_000),
        ({"model_id": "arn:aws:bedrock:profile/1", "base_model_id": "anthropic.claude-opus-5-6"}, "window", 1_000_000),
        (
            {"model": "claude-sonnet-4-5", "betas": ["context-1m-2025-08-07"], "profile": {"max_input_tokens": 200}},
            "window",
            1_000_000,
        ),
    ],
)
def test_the_chat_models_settings_overrule_the_table(attributes, fact, value):
    assert decisions_with(one_read(), **attributes)[fact] == value


@pytest.mark.parametrize(("reply_id", "edits"), [("resp_1", 0), ("chatcmpl_1", 1)])
def test_what_the_server_holds_is_not_edited(reply_id, edits):
    messages = [*one_read(), AIMessage("Done.", response_metadata={"id": reply_id}), HumanMessage("More.")]
    assert decisions_with(messages, CLEAR, use_previous_response_id=True)["new_edits"] == edits


def test_a_request_without_a_marker_is_not_taken_for_one_without_a_cache():
    policy = Policy.compile('when cold { rule clear { select results replace with "gone" } }')
    assert decisions_with(one_read(), policy, model="claude-sonnet-4-5")["new_edits"] == 0


def test_openais_reasoning_is_not_bound_under_a_deployments_name():
    reasoning = AIMessage([{"type": "reasoning", "encrypted_content": "sealed"}, "Read."])
    decisions = decisions_with([*one_read(), reasoning, HumanMessage("More.")], CLEAR, model_name="prod")
    assert (decisions["new_edits"], decisions["thinking_dropped"]) == (1, 0)


@pytest.mark.parametrize("output_version", ["v0", "v1"])
def test_a_call_loses_an_argument_and_keeps_its_thinking(server, output_version):
    model = ChatAnthropic(
        model="claude-opus-4-6",
        base_url=f"http://127.0.0.1:{server.server_port}",
        api_key="none",
        output_version=output_version,
    )
    policy = Policy.compile("rule old { select calls | where age >= 3 remove args.number }")
    blocks = [
        block
        for message in two_turns(server, model, [SecateurMiddleware(policy)])[-1]["messages"]
        if message["role"] == "assistant"
        for block in message["content"]
    ]
    assert [block["input"] for block in blocks if block["type"] == "tool_use"] == [{}, {}, {"number": 3}, {"number": 4}]
    assert sum(block["type"] == "thinking" for block in blocks) == 5


def test_a_guard_reaches_the_system_prompt_the_tools_documents_and_a_servers_tool(server):
    def sent(word, middleware):
        document = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": word}}
        found = {"type": "mcp_tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": word}]}
        tools = [read.model_copy(update={"description": f"Reads {word}."})]
        agent = create_agent(chat_model(server), tools, system_prompt=f"Use {word}.", middleware=middleware)
        agent.invoke({"messages": [HumanMessage([word, document]), AIMessage(["So.", found]), HumanMessage(word)]})
        return server.requests[-1]

    guard = Policy.compile(r'rule keys despite all { select prompts + results replace /sk-\w+/ with "[key]" }')
    assert sent("sk-123", [SecateurMiddleware(guard)]) == sent("[key]", [])
