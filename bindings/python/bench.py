"""Times the package beside its peers, on lists of messages in pi's format. Start it with ./bench."""

import json
import os
import platform
import sys
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware, ModelRequest, ModelResponse
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from langchain_core.messages.utils import count_tokens_approximately

from secateur import Policy, Pruner
from secateur.langchain import SecateurMiddleware

USAGE = ("input", "output", "cacheRead", "cacheWrite")
RECORDED_STEPS = 400
STEPS = 64
ROUNDS = 5
ROUND_SECONDS = 0.15
DEFAULT = Policy.load("default")
# The cache is cold, the window is filling and thinking is not bound, so the policy makes its edits.
COLD: dict[str, Any] = {"model": "claude-sonnet-4-5", "idle": 3600}
WARM = {**COLD, "idle": 5}
# Both middlewares clear all but three results. The trigger is low enough for a small file to pass it.
TRIGGER = 1000
LIKE_LANGCHAIN = Policy.load("peers/langchain", {"trigger": f"{TRIGGER} tokens"})


@dataclass
class Case:
    name: str
    run: Callable[[Any], object]
    prepare: Callable[[], object] = lambda: None
    requests: float = 1
    best: float = float("inf")


def compare(title: str, peers: dict[str, Case], ours: list[Case]) -> None:
    """The cases take turns, so that a busy moment does not fall on one alone."""
    for case in [*peers.values(), *ours] * ROUNDS:
        end = perf_counter() + ROUND_SECONDS
        while perf_counter() < end:
            prepared = case.prepare()
            start = perf_counter()
            case.run(prepared)
            case.best = min(case.best, (perf_counter() - start) / case.requests)
    print(f"  {title}")
    for case in [*peers.values(), *ours]:
        ratios = ", ".join(f"{peer.best / case.best:.2f}x {short}" for short, peer in peers.items() if case in ours)
        print(f"    {case.name:34}{case.best * 1000:9.2f} ms   {ratios}".rstrip())


def pruner_cases(earlier: list[Any], request: Any) -> list[Case]:
    """A first request, which makes the edits, and a step after some earlier ones, which carries them."""

    def after_earlier() -> Pruner:
        pruner = Pruner(DEFAULT)
        for index, step in enumerate(earlier):
            pruner.prune(step, **(WARM if index else COLD))
        return pruner

    return [
        Case("Secateur, first request", lambda _: Pruner(DEFAULT).prune(request, **COLD)),
        Case("Secateur, next step", lambda pruner: pruner.prune(request, **WARM), after_earlier),
    ]


def to_reply(message: dict[str, Any]) -> AIMessage:
    """The reply with the fields that `ChatAnthropic` gives one."""
    blocks, calls = [], []
    for block in message["content"]:
        if block["type"] == "toolCall":
            blocks.append({"type": "tool_use", "id": block["id"], "name": block["name"], "input": block["arguments"]})
            calls.append({"id": block["id"], "name": block["name"], "args": deepcopy(block["arguments"])})
        elif block["type"] == "thinking":
            signature = block.get("thinkingSignature", "")
            blocks.append({"type": "thinking", "thinking": block["thinking"], "signature": signature})
        else:
            blocks.append(block)
    fresh, out, read, written = (message.get("usage", {}).get(key, 0) for key in USAGE)
    usage = {
        "input_tokens": fresh,
        "output_tokens": out,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
    }
    return AIMessage(
        blocks[0]["text"] if [block["type"] for block in blocks] == ["text"] else blocks,
        tool_calls=calls,
        response_metadata={
            "model_name": message.get("model"),
            "stop_reason": message.get("stopReason"),
            "usage": usage,
        },
        usage_metadata={
            "input_tokens": fresh + read + written,
            "output_tokens": out,
            "total_tokens": fresh + read + written + out,
            "input_token_details": {"cache_read": read, "cache_creation": written},
        },
    )


def to_langchain(message: dict[str, Any]) -> AnyMessage:
    content = message.get("content", "")
    blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
    text = "\n".join(block["text"] for block in blocks if block["type"] == "text")
    if message["role"] == "assistant":
        return to_reply(message)
    images = [
        {"type": "image", "base64": b["data"], "mime_type": b["mimeType"]} for b in blocks if b["type"] == "image"
    ]
    content = [{"type": "text", "text": text}, *images] if images else text
    if message["role"] == "toolResult":
        return ToolMessage(content, tool_call_id=message["toolCallId"], name=message["toolName"])
    return HumanMessage(content)


def compare_middleware(messages: list[AnyMessage], replies: list[int]) -> None:
    model = FakeListChatModel(responses=[""])
    edit = ClearToolUsesEdit(trigger=TRIGGER)

    def call(middleware: Any, history: list[AnyMessage], reply: AnyMessage = messages[replies[-1]]) -> Any:
        return middleware.wrap_model_call(ModelRequest(model=model, messages=history), lambda _: ModelResponse([reply]))

    def replay(steps: list[int], middleware: SecateurMiddleware, history: list[AnyMessage]) -> Any:
        """Gives these replies the state that they would carry after a real run."""
        for index in steps:
            history[index] = call(middleware, history[:index], history[index]).result[0]
        return middleware, history

    def warmed(steps: list[int]) -> Callable[[], Any]:
        _, history = replay(steps[-RECORDED_STEPS:-2], SecateurMiddleware(LIKE_LANGCHAIN), [*messages])
        return lambda: replay(steps[-2:], SecateurMiddleware(LIKE_LANGCHAIN), [*history])

    after_earlier, newest = warmed(replies), replies[2:][-STEPS:]
    _, recorded = after_earlier()

    own = Case("ContextEditingMiddleware", lambda _: call(ContextEditingMiddleware(edits=[edit]), messages))
    alone = Case(
        "its ClearToolUsesEdit alone", lambda _: edit.apply([*messages], count_tokens=count_tokens_approximately)
    )
    ours = [
        Case("Secateur, first request", lambda _: call(SecateurMiddleware(LIKE_LANGCHAIN), messages)),
        Case("Secateur, next step", lambda prepared: call(*prepared), after_earlier),
        Case(
            f"Secateur, mean of {len(newest)} steps",
            lambda prepared: replay(newest, *prepared),
            warmed(replies[: -len(newest)]),
            # A shorter request counts as its share of the whole.
            requests=sum(newest) / len(messages),
        ),
        Case("Secateur, after a restart", lambda _: call(SecateurMiddleware(LIKE_LANGCHAIN), recorded)),
    ]
    compare("LangChain middleware", {"middleware": own, "edit alone": alone}, ours)


def compact(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def measure(file: Path) -> None:
    messages = json.loads(file.read_bytes())
    data = compact(messages)
    # A small file gets a small window, so that it too is pruned.
    COLD["window"] = WARM["window"] = min(200_000, len(data) // 4)
    replies = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    earlier = [messages[:reply] for reply in replies[-2:]]
    print(f"{file.name}, {len(data) / 1e6:.2f} MB: {Pruner(DEFAULT).prune(data, **COLD).decisions}")
    peer = Case("json.loads and json.dumps", lambda _: json.dumps(json.loads(data)).encode())
    compare("bytes to bytes", {"JSON": peer}, pruner_cases([compact(step) for step in earlier], data))
    peer = Case("json.dumps and json.loads", lambda _: json.loads(json.dumps(messages)))
    compare("objects to objects", {"JSON": peer}, pruner_cases(earlier, messages))
    compare_middleware([to_langchain(message) for message in messages], replies)


if __name__ == "__main__":
    print(f"Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}; a ratio is the peer's time over ours")
    for name in sys.argv[1:]:
        measure(Path(name))
