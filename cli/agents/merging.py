"""Puts moot's entries into an agent's parsed settings, and takes them out."""

import re
from copy import deepcopy
from typing import Any, cast

Json = dict[str, Any]


def with_moot(settings: Json, additions: Json) -> Json:
    """Raises `ValueError` if the settings have another shape than the agent expects."""
    merged = deepcopy(settings)
    for section, lists in additions.items():
        for name, wanted in lists.items():
            present = _list_at(merged, section, name)
            if section == "hooks" and wanted[0] not in present:
                present[:] = _without_our_hooks(present)  # an older moot may have put others
            present += [entry for entry in wanted if entry not in present]
    return merged


def without_moot(settings: Json, additions: Json, before: Json) -> Json:
    """What was there `before` moot stays, even if it is empty or moot wants it too."""
    left = deepcopy(settings)
    for section, lists in additions.items():
        earlier: Json = before.get(section, {})
        for name, ours in lists.items():
            present = _list_at(left, section, name)
            if section == "hooks":
                present[:] = _without_our_hooks(present)
            else:
                present[:] = [e for e in present if e not in ours or e in earlier.get(name, ())]
            if not (present or name in earlier):
                del left[section][name]
        if not (left[section] or section in before):
            del left[section]
    return left


def has_our_hooks(settings: Json) -> bool:
    lists = settings.get("hooks", {}).values()
    return any(_without_our_hooks(groups) != groups for groups in lists if type(groups) is list)


def _list_at(settings: Json, section: str, name: str) -> list[Any]:
    if type(settings.setdefault(section, {})) is not dict:
        raise ValueError(f'"{section}" is not an object')
    if type(settings[section].setdefault(name, [])) is not list:
        raise ValueError(f'"{section}.{name}" is not a list')
    return settings[section][name]


def _without_our_hooks(groups: Any) -> list[Any]:
    left: list[Any] = []
    for group in groups:
        hooks = _member(group, "hooks")
        if not isinstance(hooks, list) or not any(map(_is_ours, cast(list[Any], hooks))):
            left.append(group)
        elif theirs := [hook for hook in group["hooks"] if not _is_ours(hook)]:
            left.append(group | {"hooks": theirs})
    return left


def _is_ours(hook: Any) -> bool:
    return bool(re.fullmatch(r"moot hook \w+( --pager)?", str(_member(hook, "command"))))


def _member(value: Any, name: str) -> Any:
    return cast(Json, value).get(name) if isinstance(value, dict) else None
