"""Looking things up in a config, which may hold anything."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from weight_transfer.toolkits.base.evidence import unsupported

_LONGEST_PATH = 200


def sections(config: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Every mapping in a config, outermost first, with the dotted path of keys that leads to it."""
    waiting, seen = deque([("", config)]), set()
    while waiting:
        key, value = waiting.popleft()
        if isinstance(value, dict | list) and id(value) not in seen:  # YAML can alias.
            seen.add(id(value))
            if isinstance(value, dict):
                yield key, value
            waiting += (
                ((f"{key}{inner}."[-_LONGEST_PATH:], v) for inner, v in value.items())
                if isinstance(value, dict)
                else ((key, v) for v in value)
            )


def require(section: dict[str, Any], key: str, *allowed: object) -> None:
    if section.get(key, allowed[0]) not in allowed:
        value = section[key] if isinstance(section[key], str | int | None) else "this value"
        value = repr(value) if str(value) in map(str, allowed) else value  # Such as "2" for 2.
        raise unsupported(f"the config's {key}: {value}", " or ".join(map(str, allowed)))


def mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def count(value: object) -> int | None:
    """None for a reference such as ${preprocessor.features}, so that the user is asked."""
    return value if isinstance(value, int) else None


def activation(name: object, meanings: Mapping[str, str]) -> str:
    """Our name for an activation, from a library's."""
    if str(name) not in meanings:
        raise unsupported(f"the activation {name}", f"one of {', '.join(meanings)}")
    return meanings[str(name)]


def keras_value(value: Any) -> Any:
    """Keras 3 writes a tuple as a mapping."""
    if mapping(value).get("class_name") != "__tuple__":
        return value
    return mapping(value.get("config")).get("value", value.get("config"))


def keras_strides(value: Any) -> tuple[int | None, int | None]:
    """(time, features), from one number or a pair."""
    value = keras_value(value)
    pair = value if isinstance(value, list) and len(value) == 2 else [value] * 2
    return count(pair[0]), count(pair[1])


def hugging_face(config: Any, model_type: str) -> dict[str, Any]:
    """Other models reuse the same tensor names for other arithmetic, such as causal padding."""
    typed = [s for _, s in sections(config) if isinstance(s.get("model_type"), str)]
    ours = [section for section in typed if section["model_type"].startswith(model_type)]
    if typed and not ours:
        raise unsupported(f"the config's model_type: {typed[0]['model_type']}", model_type)
    return {key: value for section in ours for key, value in section.items()}
