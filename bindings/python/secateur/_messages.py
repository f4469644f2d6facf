"""LangChain's messages as an Anthropic request, which can say all that a policy asks about, and back.

Only what the engine reads is carried over. What comes back is laid over the original messages, so
this serves every provider.
"""

import json
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, ChatMessage, SystemMessage, ToolMessage

from ._objects import with_changes

Json = dict[str, Any]

_THINKING_TYPES = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
# Where gateways put Claude's signed thinking.
_THINKING_KEYS = ("thinking_blocks", "reasoning_details")
_IMAGE_TYPES = ("image", "image_url", "input_image")
# The attributes that `to_entry` does not read.
UNREAD = frozenset(["artifact", "id", "name", "response_metadata", "type", "usage_metadata"])


def to_entry(message: AnyMessage) -> Json:
    """The request's message for one of LangChain's."""
    if isinstance(message, AIMessage):
        return {"role": "assistant", "content": _reply(message)}
    content = message.content if isinstance(message.content, str) else [_block(block) for block in message.content]
    if isinstance(message, ToolMessage) and not _holds_results(content):
        result = {"type": "tool_result", "tool_use_id": message.tool_call_id, "content": content}
        return {"role": "user", "content": [{**result, "is_error": True} if message.status == "error" else result]}
    role = (
        message.role if isinstance(message, ChatMessage) else "system" if isinstance(message, SystemMessage) else "user"
    )
    return {"role": role, "content": content}


def edited(messages: Sequence[AnyMessage], changes: list[list[Any]]) -> list[AnyMessage]:
    """Applies the changes to the messages' entries. Only the messages that change are copied."""
    result = list(messages)
    for index, group in groupby(changes, lambda change: change[0][0]):
        message, own = messages[index], list(group)
        if len(own[0][0]) == 1:
            del result[index]
        elif isinstance(message, AIMessage):
            result[index] = _edited_reply(message, own)
        else:
            content = own[0][1] if isinstance(message.content, str) else _edited_blocks(message, own)
            result[index] = message.model_copy(update={"content": content})
    return result


def _edited_blocks(message: AnyMessage, changes: list[list[Any]]) -> list[Any]:
    """Blocks that no change touches keep the form that they had."""
    before = to_entry(message)
    after = with_changes({changes[0][0][0]: before}, changes).popitem()[1]
    if isinstance(message, ToolMessage) and not _holds_results(message.content):
        before, after = before["content"][0], after["content"][0]
    originals = dict(zip(map(id, before["content"]), message.content, strict=True))
    return [originals.get(id(block), block) for block in after["content"]]


def _holds_results(content: str | list[Any]) -> bool:
    """A tool may write Anthropic's result blocks itself."""
    return not isinstance(content, str) and bool(content) and all(_type(block) == "tool_result" for block in content)


def _type(block: Any) -> Any:
    return block.get("type") if isinstance(block, dict) else None


def _block(block: Any) -> Any:
    if isinstance(block, str):
        return {"type": "text", "text": block}
    if _type(_unwrapped(block)) == "compaction":
        return _unwrapped(block)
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
    # The result of a call that the model's own program made must stay as it is.
    callers: dict[str | None, Any] = {}
    if not isinstance(message.content, str):
        for block in message.content:
            if isinstance(block, dict) and ("caller" in block or "extras" in block):
                callers[block.get("call_id") or block.get("id")] = _member("caller", block, block.get("extras"))
        # `tool_calls` says the same as `tool_use` blocks, and is what LangChain sends.
        kept = (block for block in message.content if _type(block) != "tool_use")
        blocks += [_thinking(block) if _is_thinking(block) else _block(block) for block in kept]
    elif message.content:
        blocks.append({"type": "text", "text": message.content})
    for call in (*message.tool_calls, *message.invalid_tool_calls):
        blocks.append({"type": "tool_use", "id": call.get("id"), "name": call.get("name"), "input": call.get("args")})
        if callers:
            blocks[-1]["caller"] = callers.get(call.get("id"))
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
    vendor = "openai" if _member("encrypted_content", *places) else block.get("format")
    return {"type": "thinking", "thinking": text, "signature": next(filter(None, seals), None), "format": vendor}


def _edited_reply(message: AIMessage, changes: list[list[Any]]) -> AIMessage:
    """A reply can lose its thinking, a call some of its arguments, and the output of a server's tool a secret."""
    calls = (*message.tool_calls, *message.invalid_tool_calls)
    first_call = len(_reply(message)) - len(calls)
    # The entry's blocks before its calls end with these.
    blocks = () if isinstance(message.content, str) else message.content
    places = [place for place, block in enumerate(blocks) if _type(block) != "tool_use"]
    for path, *value in changes:
        if value and path[2] >= first_call:
            message = _with_arguments(message, path[2] - first_call, value[0])
        elif value:
            content = with_changes(list(message.content), [[[places[path[2] - first_call], *path[3:]], *value]])
            message = message.model_copy(update={"content": content})
    return _without_thinking(message) if any(len(change) == 1 for change in changes) else message


def _with_arguments(message: AIMessage, index: int, arguments: Any) -> AIMessage:
    """Providers keep a call in up to three places, and each chat model has its own idea of which to send."""
    if index >= len(message.tool_calls):
        return message
    calls: list[Any] = list(message.tool_calls)
    calls[index] = call = {**calls[index], "args": arguments}

    def edited_copy(raw: Any) -> Any:
        if not isinstance(raw, dict) or not call["id"] or (raw.get("call_id") or raw.get("id")) != call["id"]:
            return raw
        if isinstance(raw.get("function"), dict):
            return {**raw, "function": {**raw["function"], "arguments": json.dumps(arguments)}}
        shapes = {"input": arguments, "args": arguments, "arguments": json.dumps(arguments)}
        edited = {key: shapes.get(key, value) for key, value in raw.items()}
        edited.pop("partial_json", None)
        return edited

    content = message.content if isinstance(message.content, str) else [edited_copy(raw) for raw in message.content]
    extras = dict(message.additional_kwargs)
    if extras.get("tool_calls"):
        extras["tool_calls"] = [edited_copy(raw) for raw in extras["tool_calls"]]
    return message.model_copy(update={"content": content, "additional_kwargs": extras, "tool_calls": calls})


def _without_thinking(message: AIMessage) -> AIMessage:
    content = message.content
    if not isinstance(content, str):
        content = [block for block in content if not _is_thinking(block)]
    extras = {key: value for key, value in message.additional_kwargs.items() if key not in _THINKING_KEYS}
    return message.model_copy(update={"content": content, "additional_kwargs": extras})
