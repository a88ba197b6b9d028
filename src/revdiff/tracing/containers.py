"""Takes nested lists, tuples and dicts apart into their leaves, and puts them together again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeAlias

from revdiff.chain.shapes import shape_of
from revdiff.errors import ArgumentError

# None for a leaf; else the container's type, its keys if it has any, and the layouts of its items.
Layout: TypeAlias = "tuple[type, tuple[Any, ...] | None, tuple[Layout, ...]] | None"
_CONTAINERS = (list, tuple, dict)


def flatten(tree: Any, leaves: list[Any], is_leaf: Callable[[Any], bool] | None = None) -> Layout:
    """Appends the leaves, and gives the layout. None is an empty container, and so is handed on as it is."""
    if not issubclass(type(tree), _CONTAINERS) or (is_leaf and is_leaf(tree)):
        if tree is None:
            return type(None), None, ()
        leaves.append(tree)
        return None
    keys, items = (tuple(tree), tree.values()) if isinstance(tree, dict) else (None, tree)
    return type(tree), keys, tuple([flatten(item, leaves, is_leaf) for item in items])


def rebuild(layout: Layout, leaves: Iterator[Any], as_list: type = list) -> Any:
    if layout is None:
        return next(leaves)
    kind, keys, parts = layout
    items = (
        [rebuild(part, leaves, as_list) for part in parts] if any(parts) else list(islice(leaves, len(parts)))
    )
    if keys is not None:
        pairs = dict(zip(keys, items, strict=True))
        return pairs if kind is dict or hasattr(kind, "default_factory") else kind(pairs)
    if kind is type(None):
        return None
    if hasattr(kind, "_fields"):
        return kind(*items)
    return as_list(items) if issubclass(kind, list) else tuple(items)


def leaves_like(layout: Layout, tree: Any, name: str) -> list[Any]:
    """The leaves of a tree that must nest as the layout does. Its dicts may be in any order."""
    if layout is None:
        return [tree]
    kind, keys, parts = layout
    if kind is type(None):
        return []
    if keys is not None:
        if not isinstance(tree, dict) or set(tree) != set(keys):
            raise ArgumentError(f"{name} must be a dict with the keys {list(keys)}")
        tree = [tree[key] for key in keys]
    if not (isinstance(tree, Sequence) or shape_of(tree)) or len(tree) != len(parts):
        raise ArgumentError(f"{name} must be a sequence of {len(parts)} items")
    return [leaf for part, item in zip(parts, tree, strict=True) for leaf in leaves_like(part, item, name)]


def leaf_names(layout: Layout, name: str) -> list[str]:
    """How each leaf is written in Python, such as `params['w'][0]`."""
    if layout is None:
        return [name]
    _, keys, parts = layout
    labels = range(len(parts)) if keys is None else keys
    return [
        x for label, part in zip(labels, parts, strict=True) for x in leaf_names(part, f"{name}[{label!r}]")
    ]
