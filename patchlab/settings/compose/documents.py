"""A Compose file's YAML, and the rules by which one definition overrides another."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

_MOST_NODES = 200_000
_REPLACED_WHOLE = ("command", "entrypoint", "test")


@dataclass(frozen=True)
class Override:
    """A value tagged `!override`, or None for one tagged `!reset`."""

    value: Any


@functools.lru_cache(32)
def load(content: bytes) -> list[dict[str, Any]]:
    """Each document, with every scalar as text: `22:22`, `no` and `1.10` mean what they say. Callers change none."""
    yaml = YAML(typ="safe", pure=True)
    yaml.composer.warn_double_anchors = False
    try:
        counter = count()
        documents = [_plain(root, counter) for root in yaml.compose_all(content)]
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        raise ValueError(f"line {mark.line + 1}: invalid YAML: {error.problem or error.context}") from error
    except YAMLError as error:
        raise ValueError("it is not UTF-8 text, or has control characters") from error
    return [mapping(one, "the file") for one in documents]


def _plain(node: Node, counter: Iterator[int]) -> Any:
    if next(counter) > _MOST_NODES:
        raise ValueError("its aliases expand to too many values")
    value: Any
    if node.tag == "!reset":
        return Override(None)
    if isinstance(node, ScalarNode):
        value = None if node.tag == "tag:yaml.org,2002:null" else node.value
    elif isinstance(node, MappingNode):
        inherited: dict[str, Any] = {}
        own = {}
        for key, child in node.value:
            if not isinstance(key, ScalarNode):
                raise ValueError(f"line {key.start_mark.line + 1}: a key is not text; is this a template?")
            if key.value == "<<":
                for one in listed(_plain(child, counter)):
                    inherited = mapping(one, "what `<<` merges") | inherited
            else:
                own[key.value] = _plain(child, counter)
        value = inherited | own
    else:
        value = [_plain(child, counter) for child in node.value]
    return Override(value) if node.tag == "!override" else value


def mapping(value: Any, what: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise ValueError(f"{what} is not a mapping")
    return value or {}


def listed(value: Any) -> list[Any]:
    """Most lists may be written as their only item."""
    return [one for one in (value if isinstance(value, list) else [value]) if one is not None]


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: map_text(one, change) for key, one in value.items()}
    if isinstance(value, list):
        return [map_text(one, change) for one in value]
    if isinstance(value, Override):
        return Override(map_text(value.value, change))
    return None if value is None else change(value)


def merge(base: Any, over: Any, key: str = "") -> Any:
    """Mappings merge, and lists add up. The result has no Override."""
    if isinstance(over, Override):
        return merge(None, over.value)
    if isinstance(over, dict):
        merged = dict(base) if isinstance(base, dict) else {}
        for name, value in over.items():
            if value == Override(None):
                merged.pop(name, None)
            else:
                merged[name] = None if value is None and key == "environment" else merge(merged.get(name), value, name)
        return merged
    if isinstance(over, list):
        kept = base if isinstance(base, list) and key not in _REPLACED_WHOLE else []
        return [*kept, *(merge(None, one) for one in over)]
    return base if over is None else over
