"""Keeps moot's own credentials out of the environments of the programs that it starts.

They are found by their values, since any variable may hold one, and since the same name may hold a
user's own password for another database. Like its environment, they belong to the whole process.

`moot run` loads this module too, so it imports nothing of the runtime.
"""

import logging
import os
import re
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from urllib.parse import unquote

from ...storage.secrets import Credentials

# A shorter secret, such as `postgres`, may turn up by chance as a user's name or in a path.
_UNMISTAKABLE_LENGTH = 12
_PLAIN_WORD = re.compile("[A-Za-z_-]+|[0-9]+")
_NAME_OF_A_SECRET = re.compile("PASS|PW|SECRET|TOKEN|CREDENTIAL", re.IGNORECASE)
_NAMES_OF_PASSWORD_FILES = ("PGPASSFILE", "PGSERVICEFILE")

_sources: list[Callable[[], Credentials]] = []


@contextmanager
def withholding(source: Callable[[], Credentials]) -> Generator[None]:
    """Withhold whatever `source` returns, for as long as the block lasts."""
    _sources.append(source)
    try:
        yield
    finally:
        _sources.remove(source)


def credentials_in(files: Iterable[str], others: Iterable[str]) -> Credentials:
    """Return the secrets that these files contain now, together with the `others`."""
    return Credentials([*map(_read_or_empty, files), *others])


def without_credentials(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that neither contain one of moot's credentials nor lead to one."""
    known = [source() for source in tuple(_sources)]
    secrets = [secret for each in known for secret in each.secrets if secret]
    kept: dict[str, str] = {}
    for name, value in variables.items():
        leads_to_one = any((name, value) in each.variables for each in known)
        if leads_to_one or any(_reveals_secret(name, value, secret) for secret in secrets):
            _log_once(name)
        else:
            kept[name] = value
    return kept


def _reveals_secret(name: str, value: str, secret: str) -> bool:
    """Return whether a variable contains a secret, or names a password file that does."""
    if name in _NAMES_OF_PASSWORD_FILES:
        text = re.sub(r"\\([:\\])", r"\1", _read_or_empty(value))
        return bool(re.search(rf"(:|password=){re.escape(secret)}\s*$", text, re.MULTILINE))
    spellings = [text for text in (value, unquote(value)) if secret in text]
    if not spellings or len(secret) >= _UNMISTAKABLE_LENGTH:
        return bool(spellings)
    if value == secret:
        return bool(_NAME_OF_A_SECRET.search(name) or not _PLAIN_WORD.fullmatch(secret))
    word = re.escape(secret)
    in_a_connection_string = rf""":{word}@|(?i:password|pwd)\s*=\s*['"]?{word}($|[\s'"&;])"""
    return any(re.search(in_a_connection_string, text) for text in spellings)


def _read_or_empty(path: str) -> str:
    with suppress(OSError):
        if os.path.isfile(path):  # a pipe would block
            with open(path, encoding="utf-8", errors="replace") as file:
                return file.read().strip()
    return ""


@cache
def _log_once(name: str) -> None:
    warning = "Runs and checks do not inherit %s, which has a credential of moot's."
    logging.getLogger("moot").warning(warning, name)
