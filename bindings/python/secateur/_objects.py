"""Requests that are held as objects: reading the unusual ones, and applying changes to a copy."""

from base64 import b64encode
from collections.abc import Mapping
from typing import Any


def plain(value: Any) -> Any:
    """The built-in value that JSON would hold for this one."""
    if isinstance(value, Mapping):
        return dict(value.items())
    if isinstance(value, list | tuple):
        return list(value)
    # The providers' SDKs hand out pydantic models, and take them back in a history like this.
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True)
    if isinstance(value, bytes):
        return b64encode(value).decode()
    if isinstance(value, str):
        return str.__str__(value)
    for kind in (int, float):
        if isinstance(value, kind):
            return kind(value)
    raise TypeError(f"a request cannot hold an object of type {type(value).__name__}")


def with_changes(request: Any, changes: list[list[Any]]) -> Any:
    """A copy that shares with the request whatever no change leads through."""
    root = plain(request)
    copies: set[int] = set()
    for (*steps, last), *value in changes:
        parent = root
        for step in steps:
            child = parent[step]
            if id(child) not in copies:
                child = parent[step] = child.copy() if type(child) in (dict, list) else plain(child)
                copies.add(id(child))
            parent = child
        if value:
            parent[last] = value[0]
        else:
            del parent[last]
    return root
