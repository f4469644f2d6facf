"""An agent middleware for LangChain, in place of `ContextEditingMiddleware`. Install `secateur[langchain]`."""

import logging
import os
import threading
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, AnyMessage

from . import Decisions, Policy, Pruner
from ._messages import Json, from_request, to_request

__all__ = ["SecateurMiddleware"]

_KEY = "secateur"
_CONVERSATIONS_KEPT = 64
_logger = logging.getLogger("secateur")


@dataclass
class _Conversation:
    """A pruner, and the state changes that it stands for."""

    pruner: Pruner
    changes: list[str]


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
        # By their newest change. This only saves reading the state again.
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
        body = {**_envelope(request), "messages": to_request(request.messages)}
        profile = getattr(request.model, "profile", None) or {}
        pruned = conversation.pruner.prune(
            body,
            format="anthropic",
            model=self._model or _model_id(request.model),
            window=self._window or profile.get("max_input_tokens") or None,
        )
        conversation.changes.append(pruned.state_change)
        with self._lock:
            self._recent[pruned.state_change] = conversation
            if len(self._recent) > _CONVERSATIONS_KEPT:
                del self._recent[next(iter(self._recent))]
        _logger.debug("%s", pruned.decisions)
        if self._on_decisions:
            self._on_decisions(pruned.decisions)
        if pruned.request is not body:
            messages = from_request(request.messages, body["messages"], pruned.request["messages"])
            request = request.override(messages=messages)
        return request, pruned.state_change

    def _recall(self, messages: Sequence[AnyMessage]) -> _Conversation:
        changes = [message.response_metadata[_KEY] for message in messages if _KEY in message.response_metadata]
        with self._lock:
            recent = self._recent.pop(changes[-1], None) if changes else None
        if recent and recent.changes == changes:
            return recent
        pruner = Pruner(self._policy)
        for change in changes:
            try:
                pruner.load(change)
            except ValueError as error:
                # Usual after a summary: the replies that it spared build on ones that are gone.
                _logger.info("a reply's state is not used: %s", error)
        return _Conversation(pruner, changes)


def _with_change(response: ModelResponse[Any], change: str) -> ModelResponse[Any]:
    result = list(response.result)
    for index, reply in enumerate(result):
        if isinstance(reply, AIMessage):
            result[index] = reply.model_copy(update={"response_metadata": {**reply.response_metadata, _KEY: change}})
            break
    return replace(response, result=result)


def _model_id(model: object) -> str | None:
    names = (getattr(model, name, None) for name in ("model_name", "model", "model_id"))
    return next((name for name in names if isinstance(name, str) and name), None)


def _envelope(request: ModelRequest[Any]) -> Json:
    """What stands before the history, and how long the provider is asked to cache it."""
    settings = {**(getattr(request.model, "model_kwargs", None) or {}), **request.model_settings}
    return {
        "system": request.system_message.content if request.system_message else "",
        # Only their size counts, and a schema takes longer to build than the history to prune.
        "tools": [
            tool.get("description") if isinstance(tool, dict) else tool.description for tool in request.tools or ()
        ],
        "cache_control": settings.get("cache_control") or _reported_marker(request.messages),
        "prompt_cache_options": settings.get("prompt_cache_options"),
    }


def _reported_marker(messages: Sequence[AnyMessage]) -> Json | None:
    """A marker that a later middleware adds shows only in the usage of the newest reply that wrote to the cache."""
    for message in reversed(messages):
        if isinstance(message, AIMessage) and message.usage_metadata:
            details = message.usage_metadata.get("input_token_details") or {}
            if details.get("ephemeral_1h_input_tokens"):
                return {"ttl": "1h"}
            if details.get("ephemeral_5m_input_tokens"):
                break
    return None
