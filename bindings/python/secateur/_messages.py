"""LangChain's messages as an Anthropic request, which can say all that a policy asks about, and back.

Only what the engine reads is carried over. What comes back is laid over the original messages, so
this serves every provider.
"""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, ChatMessage, SystemMessage, ToolMessage

Json = dict[str, Any]

_THINKING_TYPES = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
# Where gateways put Claude's signed thinking.
_THINKING_KEYS = ("thinking_blocks", "reasoning_details")
_IMAGE_TYPES = ("image", "image_url", "input_image")
# The engine keeps members that it does not know, so they lead back to the originals.
_PLACE = "#"


def to_request(messages: Sequence[AnyMessage]) -> list[Json]:
    """One message of the request for each of LangChain's."""
    request: list[Json] = []
    for place, message in enumerate(messages):
        role, content = "user", message.content
        if isinstance(message, AIMessage):
            role, content = "assistant", _reply(message)
        elif isinstance(message, ToolMessage) and not _holds_results(content):
            result = {
                "type": "tool_result",
                "tool_use_id": message.tool_call_id,
                "is_error": message.status == "error",
                "content": content if isinstance(content, str) else _blocks(content),
            }
            content = [result]
        else:
            role = "system" if isinstance(message, SystemMessage) else role
            role = message.role if isinstance(message, ChatMessage) else role
            content = content if isinstance(content, str) else _blocks(content)
        request.append({"role": role, "content": content, _PLACE: place})
    return request


def from_request(messages: Sequence[AnyMessage], request: list[Json], pruned: list[Json]) -> list[AnyMessage]:
    """The messages as `pruned` has them. Only those that changed are copied."""
    edited: list[AnyMessage] = []
    for entry in pruned:
        message, before = messages[entry[_PLACE]], request[entry[_PLACE]]
        if entry is before:
            edited.append(message)
        elif isinstance(message, AIMessage):
            edited.append(_without_thinking(message))
        else:
            old, new = before["content"], entry["content"]
            if isinstance(message, ToolMessage) and not _holds_results(message.content):
                old, new = old[0]["content"], new[0]["content"]
            if not isinstance(new, str):
                originals = dict(zip(map(id, old), message.content, strict=True))
                new = [originals.get(id(block), block) for block in new]
            edited.append(message.model_copy(update={"content": new}))
    return edited


def _holds_results(content: str | list[Any]) -> bool:
    """A tool may write Anthropic's result blocks itself."""
    return not isinstance(content, str) and bool(content) and all(_type(block) == "tool_result" for block in content)


def _type(block: Any) -> Any:
    return block.get("type") if isinstance(block, dict) else None


def _blocks(content: list[Any]) -> list[Any]:
    return [_block(block) for block in content]


def _block(block: Any) -> Any:
    if isinstance(block, str):
        return {"type": "text", "text": block}
    if _type(block) == "input_text":
        return {**block, "type": "text"}
    if _type(block) in _IMAGE_TYPES:
        marker = _member("cache_control", block, block.get("extras"), block.get("metadata"))
        return {**block, "type": "image", "cache_control": marker}
    return block


def _member(key: str, *places: Any) -> Any:
    return next((place[key] for place in places if isinstance(place, dict) and place.get(key)), None)


def _reply(message: AIMessage) -> list[Any]:
    blocks: list[Any] = []
    if message.additional_kwargs:
        blocks += [_thinking(block) for key in _THINKING_KEYS for block in message.additional_kwargs.get(key) or ()]
    if not isinstance(message.content, str):
        # `tool_calls` says the same as `tool_use` blocks, and is what LangChain sends.
        kept = (block for block in message.content if _type(block) != "tool_use")
        blocks += [_thinking(block) if _is_thinking(block) else _block(block) for block in kept]
    elif message.content:
        blocks.append({"type": "text", "text": message.content})
    for call in (*message.tool_calls, *message.invalid_tool_calls):
        blocks.append({"type": "tool_use", "id": call.get("id"), "name": call.get("name"), "input": call.get("args")})
    return blocks


def _unwrapped(block: Any) -> Any:
    return block.get("value") if _type(block) == "non_standard" else block


def _is_thinking(block: Any) -> bool:
    return _type(_unwrapped(block)) in _THINKING_TYPES


def _thinking(block: Any) -> Any:
    block = _unwrapped(block)
    if _type(block) in ("thinking", "redacted_thinking") or not isinstance(block, dict):
        return block
    places = (block, block.get("extras"), block.get("reasoning_content"))
    seals = (_member(key, *places) for key in ("signature", "data", "redacted_content", "encrypted_content"))
    text = _member("reasoning", *places) or _member("text", *places)
    return {"type": "thinking", "thinking": text, "signature": next(filter(None, seals), None)}


def _without_thinking(message: AIMessage) -> AIMessage:
    """The one change that the engine makes to a reply, and it takes all of its thinking or none."""
    content = message.content
    if not isinstance(content, str):
        content = [block for block in content if not _is_thinking(block)]
    extras = {key: value for key, value in message.additional_kwargs.items() if key not in _THINKING_KEYS}
    return message.model_copy(update={"content": content, "additional_kwargs": extras})
