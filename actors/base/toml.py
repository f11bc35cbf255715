"""Write a value as inline TOML. The standard library only reads it."""

import json
from typing import Any, cast


def as_toml(value: object) -> str:
    if isinstance(value, dict):
        pairs = cast(dict[str, Any], value).items()
        return "{" + ", ".join(f"{as_toml(key)} = {as_toml(item)}" for key, item in pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_toml, cast(list[Any], value))) + "]"
    return json.dumps(value, ensure_ascii=False)
