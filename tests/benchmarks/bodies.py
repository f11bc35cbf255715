"""Message bodies: 256 bytes of made-up prose, so that the search index has real work to do."""

import random
import string
from itertools import accumulate

BODY_BYTES = 256
_DISTINCT = 4096

_random = random.Random(0)

# Most common first. As in a natural language, the nth word is n times rarer than the first.
WORDS = [
    "".join(_random.choices(string.ascii_lowercase, k=_random.randint(3, 9))) for _ in range(20_000)
]
_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def _prose():
    words = _random.choices(WORDS, cum_weights=_WEIGHTS, k=BODY_BYTES // 3)
    return " ".join(words)[: BODY_BYTES - 1] + "."


_CYCLE = [_prose() for _ in range(_DISTINCT)] * 2


def bodies(start, count):
    """A stretch of one endless sequence, so that a reader knows what has to come next."""
    start %= _DISTINCT
    return _CYCLE[start : start + count]


def body(number=0):
    return _CYCLE[number % _DISTINCT]
