"""Requests that are held as objects: reading the unusual ones, and applying changes to a copy."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from itertools import product
from typing import Any

_BUILT_IN = (dict, list)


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


def with_changes(root: Any, changes: list[list[Any]]) -> Any:
    """Applies changes to a shallow copy of a request, and copies whatever else they lead through."""
    copies: set[int] = set()
    for change in changes:
        path = change[0]
        last = path.pop()
        parent = root
        for step in path:
            child = parent[step]
            if id(child) not in copies:
                child = parent[step] = child.copy() if type(child) in _BUILT_IN else plain(child)
                copies.add(id(child))
            parent = child
        if len(change) > 1:
            # A guard can change a text file, which the engine sees as Base64.
            parent[last] = b64decode(change[1]) if isinstance(parent[last], bytes) else change[1]
        else:
            del parent[last]
    return root


def locate(body: dict[str, Any], changes: list[list[Any]]) -> None:
    """Makes paths that start with a part of a body, as `encode.rs` counts them, start from the body itself."""
    places: list[tuple[Any, ...]] = []
    for key, value in body.items():
        places += product([key], range(len(value))) if type(value) is list else [(key,)]
    for change in changes:
        change[0][:1] = places[change[0][0]]
