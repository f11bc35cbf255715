"""Adding moot's entries to the text of an agent's settings, and removing them."""

from collections.abc import Iterator
from copy import deepcopy

from ...actors.adapters.base import Json
from ...actors.adapters.base.adapter import Adapter
from ...actors.adapters.base.hook_commands import FoundHook, our_hooks_in, with_note
from .allowed_commands import MESSAGING_COMMANDS
from .json_editor import JsonText, Path

Keys = tuple[str, ...]

_EMPTY_OBJECT = "{}"
_BLANK_FILE = "a blank file"
_PLACEHOLDER = {"type": "command", "command": "true # The next hook is trusted by its position."}


class Settings:
    """One settings file of an agent. `text` is None if there is no such file.

    Raises `ValueError` if the text is not JSON, or has another shape than the agent expects.

    `preexisting` names what moot would have added but found there: entries, and empty lists or
    objects. It is noted in the first hook, so that removing needs nothing but the file.
    """

    def __init__(self, adapter: Adapter, text: str | None, *, user: bool) -> None:
        self._additions = adapter.additions(MESSAGING_COMMANDS, user=user)
        self._keeps_positions = adapter.trusts_hooks_by_position
        source = "\n" if text is None else text
        source = source if source.strip() else _EMPTY_OBJECT + source
        self._json = JsonText(source, allows_comments=adapter.allows_comments)
        if type(self._json.value) is not dict:
            raise ValueError("it is not a JSON object")
        for keys in self._additions:
            self._check_shape(keys)
        if hooks := self.our_hooks:
            self.preexisting = [name for hook in hooks for name in hook.noted]
        elif text is None:
            self.preexisting = []
        else:
            found = self._find_preexisting() if text.strip() else [_BLANK_FILE]
            self.preexisting = list(dict.fromkeys(found))

    @property
    def value(self) -> Json:
        return self._json.value

    @property
    def our_hooks(self) -> list[FoundHook]:
        events = [keys for keys in self._additions if keys[0] == "hooks"]
        return [hook for keys in events for hook in our_hooks_in(self._json.get(keys))]

    def add_moot(self) -> str:
        """Add moot's entries, and return the new text."""
        for keys, entries in deepcopy(self._additions).items():
            if keys == next(iter(self._additions)):
                hook = entries[0]["hooks"][0]
                hook["command"] = with_note(hook["command"], self.preexisting)
            self._ensure_list(keys)
            if keys[0] == "hooks":
                self._put_hook_group(keys, entries[0])
                continue
            for entry in entries:
                if entry not in self._json.get(keys):
                    self._json.append(keys, entry)
        return self._json.text

    def remove_moot(self) -> str | None:
        """Remove moot's entries. Return the new text, or None if the whole file was moot's."""
        for keys, entries in reversed(self._additions.items()):
            if keys[0] == "hooks":
                self._remove_hooks(keys, list(our_hooks_in(self._json.get(keys))))
            else:
                self._remove_entries(keys, [e for e in entries if e not in self.preexisting])
            self._remove_if_empty(keys)
        text = self._json.text
        around = text.replace(_EMPTY_OBJECT, "", 1)
        if around.strip() or _EMPTY_OBJECT in self.preexisting:
            return text
        return around if _BLANK_FILE in self.preexisting else None

    def _check_shape(self, keys: Keys) -> None:
        """Raise unless the keys lead through objects to a list, as far as they exist."""
        for depth, key in enumerate(keys):
            if key not in (parent := self._json.get(keys[:depth])):
                return
            kind, name = (list, "a list") if key == keys[-1] else (dict, "an object")
            if not isinstance(parent[key], kind):
                raise ValueError(f'"{key}" is not {name}')

    def _find_preexisting(self) -> Iterator[str]:
        """Yield the empty containers and the entries to be added that the file has already."""
        for keys, entries in self._additions.items():
            for path in (keys[:length] for length in range(len(keys) + 1)):
                if self._json.get(path) in ({}, []):
                    yield ".".join(path) or _EMPTY_OBJECT
            yield from (entry for entry in entries if entry in (self._json.get(keys) or []))

    def _ensure_list(self, keys: Keys) -> None:
        for depth, key in enumerate(keys):
            if key not in self._json.get(keys[:depth]):
                self._json.append(keys[:depth], [] if key == keys[-1] else {}, key)

    def _put_hook_group(self, keys: Keys, wanted: Json) -> None:
        """Add moot's hooks for one event, or update them in place so that no other hook moves."""
        found = list(our_hooks_in(self._json.get(keys)))
        if not found:
            self._json.append(keys, wanted)
            return
        group: Path = (*keys, found[0].group)
        kept = [hook for hook in found if hook.group == found[0].group][: len(wanted["hooks"])]
        self._remove_hooks(keys, found[len(kept) :])
        if len(kept) == len(self._json.get((*group, "hooks"))):
            self._json.set(group, wanted)
            return
        for hook, renewed in zip(kept, wanted["hooks"], strict=False):
            self._json.set((*group, "hooks", hook.position), renewed)
        for missing in wanted["hooks"][len(kept) :]:
            self._json.append((*group, "hooks"), missing)

    def _remove_hooks(self, keys: Keys, hooks: list[FoundHook]) -> None:
        """Remove hooks, but fill any gap before a user's hook that is trusted by its position."""
        for hook in reversed(hooks):
            siblings: Path = (*keys, hook.group, "hooks")
            if self._must_keep_position(siblings, hook.position):
                self._json.set((*siblings, hook.position), _PLACEHOLDER)
                continue
            self._json.remove((*siblings, hook.position))
            if not (self._json.get(siblings) or self._must_keep_position(keys, hook.group)):
                self._json.remove((*keys, hook.group))

    def _must_keep_position(self, path: Path, index: int) -> bool:
        """Return whether removing this item would shift hooks that are trusted by position."""
        return self._keeps_positions and index < len(self._json.get(path)) - 1

    def _remove_entries(self, keys: Keys, entries: list[str]) -> None:
        """Remove one copy of each entry. moot adds only one, so a second is the user's."""
        for entry in reversed(entries):
            if entry in (self._json.get(keys) or []):
                self._json.remove((*keys, self._json.get(keys).index(entry)))

    def _remove_if_empty(self, keys: Keys) -> None:
        """Remove the container at `keys` and its parents, where empty and not preexisting."""
        for path in (keys[:length] for length in range(len(keys), 0, -1)):
            is_there = self._json.get(path) is not None
            if is_there and self._json.is_empty(path) and ".".join(path) not in self.preexisting:
                self._json.remove(path)
