"""An agent middleware for LangChain, in place of `ContextEditingMiddleware`. Install `secateur[langchain]`."""

import json
import logging
import os
import threading
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, AnyMessage

from . import Decisions, Policy
from ._messages import UNREAD, Json, edited, to_entry
from ._native import History, State
from ._objects import locate, with_changes

__all__ = ["SecateurMiddleware"]

_KEY = "secateur"
# These have the same names on a chat model as in its provider's request.
_SETTINGS = (
    "betas",
    "context_management",
    "conversation",
    "prompt_cache_options",
    "prompt_cache_retention",
    "reasoning",
)
_CONVERSATIONS_KEPT = 32
_logger = logging.getLogger("secateur")


@dataclass
class _Conversation:
    """A state, the changes that it stands for, and the last request's messages as JSON."""

    changes: list[str]
    state: State = field(default_factory=State)
    history: History = field(default_factory=lambda: History(to_entry, UNREAD))


class SecateurMiddleware(AgentMiddleware[Any, Any, Any]):
    """Prunes what each model call sends. The agent's own history stays whole.

    What a request adds to the state goes into `response_metadata["secateur"]` of its reply. So
    edits last wherever the messages go: through steps, checkpoints and forks, and with no checkpointer.
    """

    def __init__(
        self,
        policy: Policy | str | os.PathLike[str] = "default",
        *,
        model: str | None = None,
        window: int | None = None,
        on_decisions: Callable[[Decisions], object] | None = None,
    ) -> None:
        """`model` and `window` override what the chat model says of itself."""
        super().__init__()
        self._policy = policy if isinstance(policy, Policy) else Policy.load(policy)
        self._model = model
        self._window = window
        self._on_decisions = on_decisions
        # By their newest change. This only saves reading the state and converting the messages again.
        self._recent: dict[str, _Conversation] = {}
        self._lock = threading.Lock()

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        pruned, change = self._prune(request)
        return _with_change(handler(pruned), change)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        pruned, change = self._prune(request)
        return _with_change(await handler(pruned), change)

    def _prune(self, request: ModelRequest[Any]) -> tuple[ModelRequest[Any], str]:
        # Another middleware may have left some replies out of the request.
        conversation = self._recall(request.state.get("messages") or request.messages)
        envelope = _envelope(request)
        conversation.history.update(list(request.messages), envelope)
        # A profile gives the window that the model has without betas.
        asks_for_more = any(str(beta).startswith("context-1m") for beta in envelope["betas"] or ())
        profile = {} if asks_for_more else getattr(request.model, "profile", None) or {}
        model, window = self._model or _model_id(request.model), self._window or profile.get("max_input_tokens") or None
        changes, decisions, state_change = self._policy._engine.prune(
            conversation.history, conversation.state, ("anthropic", model, window, None, None)
        )
        conversation.changes.append(state_change)
        with self._lock:
            self._recent[state_change] = conversation
            if len(self._recent) > _CONVERSATIONS_KEPT:
                del self._recent[next(iter(self._recent))]
        _logger.debug("%s", decisions)
        if self._on_decisions:
            self._on_decisions(decisions)
        if changes:
            request = _edited_request(request, envelope, json.loads(changes))
        return request, state_change

    def _recall(self, messages: Sequence[AnyMessage]) -> _Conversation:
        changes = [message.response_metadata[_KEY] for message in messages if _KEY in message.response_metadata]
        with self._lock:
            recent = self._recent.pop(changes[-1], None) if changes else None
        if recent and recent.changes == changes:
            return recent
        conversation = _Conversation(changes)
        for change in changes:
            try:
                conversation.state.merge(change.encode())
            except ValueError as error:
                # Usual after a summary: the replies that it spared build on ones that are gone.
                _logger.info("a reply's state is not used: %s", error)
        return conversation


def _edited_request(request: ModelRequest[Any], envelope: Json, changes: list[list[Any]]) -> ModelRequest[Any]:
    count = len(request.messages)
    request = request.override(messages=edited(request.messages, [it for it in changes if it[0][0] < count]))
    # Only a guard changes anything outside the messages.
    outside = [[[path[0] - count, *path[1:]], *value] for path, *value in changes if path[0] >= count]
    locate(envelope, outside)
    redacted = with_changes(dict(envelope), outside)
    if request.system_message and redacted["system"] is not envelope["system"]:
        system = request.system_message.model_copy(update={"content": redacted["system"]})
        request = request.override(system_message=system)
    if redacted["tools"] is not envelope["tools"]:
        pairs = zip(request.tools, redacted["tools"], strict=True)
        tools = [{**old, **new} if isinstance(old, dict) else old.model_copy(update=new) for old, new in pairs]
        request = request.override(tools=tools)
    return request


def _with_change(response: ModelResponse[Any], change: str) -> ModelResponse[Any]:
    result = list(response.result)
    for index, reply in enumerate(result):
        if isinstance(reply, AIMessage):
            result[index] = reply.model_copy(update={"response_metadata": {**reply.response_metadata, _KEY: change}})
            break
    return replace(response, result=result)


def _model_id(model: object) -> str | None:
    # On Bedrock the id can be an ARN, and then only the base model's says what stands behind it.
    names = (getattr(model, name, None) for name in ("base_model_id", "model_name", "model", "model_id"))
    return next((name for name in names if isinstance(name, str) and name), None)


def _envelope(request: ModelRequest[Any]) -> Json:
    """What stands before the history, and the settings that bear on the window and the cache."""
    settings = {name: getattr(request.model, name, None) for name in _SETTINGS}
    for overriding in ("additional_model_request_fields", "model_kwargs"):
        settings.update(getattr(request.model, overriding, None) or {})
    settings.update(request.model_settings)
    return {
        **{name: settings[name] for name in _SETTINGS if isinstance(settings[name], str | list | dict)},
        "betas": settings.get("betas") or settings.get("anthropic_beta"),
        "previous_response_id": settings.get("previous_response_id") or _previous_response_id(request),
        "system": request.system_message.content if request.system_message else "",
        "tools": [_tool_entry(tool) for tool in request.tools or ()],
        # A later middleware may yet add a marker, so the lack of one does not show that there is no cache.
        "cache_control": settings.get("cache_control") or _reported_marker(request.messages) or "unknown",
    }


def _tool_entry(tool: Any) -> Json:
    """A tool without its schema, which takes longer to build than the history to prune."""
    if not isinstance(tool, dict):
        return {"description": tool.description}
    return {key: tool[key] for key in ("description", "function") if key in tool}


def _previous_response_id(request: ModelRequest[Any]) -> str | None:
    """The reply after which alone the chat model sends messages, if it leaves the history to the server."""
    if not getattr(request.model, "use_previous_response_id", False):
        return None
    replies = (message for message in reversed(request.messages) if isinstance(message, AIMessage))
    ids = (str(reply.response_metadata.get("id")) for reply in replies)
    return next((one for one in ids if one.startswith("resp_")), None)


def _reported_marker(messages: Sequence[AnyMessage]) -> Json | None:
    """A marker that a later middleware adds shows only in the usage of the newest reply that wrote to the cache."""
    for message in reversed(messages):
        if isinstance(message, AIMessage) and message.usage_metadata:
            details = message.usage_metadata.get("input_token_details") or {}
            if details.get("ephemeral_1h_input_tokens"):
                return {"ttl": "1h"}
            # Other providers report neither.
            if details.get("ephemeral_5m_input_tokens", True):
                break
    return None
