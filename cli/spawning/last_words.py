"""Makes an agent's last words fit to store: short, and without terminal codes or secrets."""

import re
import time
from collections.abc import Mapping

from ...actors.adapters.base import Json
from ...actors.adapters.base.last_lines import without_middle, without_terminal_codes

_CHARACTERS = 500
_MASK = "[hidden]"
_SHORTEST_SECRET = 6  # A shorter value is a switch or a number, and turns up by chance.
_NAME_OF_A_SECRET = "KEY|TOKEN|SECRET|PASS|_PWD?$|CREDENTIAL|AUTH(?!OR_)|COOKIE|HEADERS|WEBHOOK"
_LOOKS_LIKE_A_SECRET = (
    r"\b(sk-|gh[opsu]_|github_pat_|xox[a-z]-|AIza|AKIA|ya29\.|eyJ)[\w*.-]{5,}[\w*-]"
    r"|(?<=Bearer )[\w.~+/=-]{12,}|(?<=://)[^\s/:@]*:[^\s/@]+(?=@)"
)
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]"


def with_safe_last_words(record: Json, variables: Mapping[str, str]) -> Json:
    """Return an exit record with its last words cleaned, and any reset time read from them.

    `variables` is the agent's environment.
    """
    words = re.sub(_CONTROLS, "", without_terminal_codes(record.get("last_words", "")))
    if record.get("provider_error") == "usage-limit" and not record.get("resets_at"):
        # Loading time zones would delay the start of every run by 2 ms.
        from ...actors.adapters.base.reset_times import read_reset_time

        resets_at = read_reset_time(words, time.time(), variables.get("TZ", ""))
        record = record | {"resets_at": resets_at}
    return record | {"last_words": without_middle(_masked(words, variables).strip(), _CHARACTERS)}


def _masked(text: str, variables: Mapping[str, str]) -> str:
    secrets = [
        line.strip()
        for name, value in variables.items()
        if re.search(_NAME_OF_A_SECRET, name, re.IGNORECASE)
        for line in value.splitlines()
    ]
    for secret in sorted(secrets, key=len, reverse=True):  # One secret may contain another.
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, _MASK)
    return re.sub(_LOOKS_LIKE_A_SECRET, _MASK, text)
