"""Idempotency keys: a write happens once, however often its caller repeats it with its key."""

from collections.abc import Callable, Sequence
from hashlib import blake2b
from typing import Any

from ...storage.errors import MootError
from ...storage.idempotency_keys import CallerKey, StoredResult
from ...storage.store import Store


class Attempt:
    """One attempt at a write. `work` is the input of the function that performs it."""

    __slots__ = ("digest", "encode", "slot", "work")

    def __init__(
        self, caller_id: str, key: str, content: bytes, work: Any, encode: Callable[[object], bytes]
    ) -> None:
        self.encode = encode
        self.slot: CallerKey | None = (caller_id, key) if key else None
        self.digest = blake2b(content, digest_size=16).digest()
        self.work = work

    def repeats(self, first: StoredResult) -> bool:
        """Return whether this attempt has the same content as the first with its key."""
        return first.digest == self.digest


class SecretAttempt(Attempt):
    """An attempt whose content has secrets, which a plain digest would let anyone guess."""

    __slots__ = ("_plain_digest",)

    def __init__(self, plain: Attempt, keyed_hash: Callable[[bytes], str]) -> None:
        self.encode, self.slot, self.work = plain.encode, plain.slot, plain.work
        self.digest = bytes.fromhex(keyed_hash(plain.digest))
        # For a day after an upgrade, a stored digest may still be plain. No migration can convert
        # it, since a stored key does not say whether its call had secrets.
        self._plain_digest = plain.digest

    def repeats(self, first: StoredResult) -> bool:
        return first.digest in (self.digest, self._plain_digest)


def with_retry_advice(attempt: object, error: MootError) -> MootError:
    """Copy an error. If the write's outcome is unknown, add how to repeat it safely."""
    if error.code == "outcome-unknown" and isinstance(attempt, Attempt) and attempt.slot:
        advice = f"It is safe to repeat with the key {attempt.slot[1]}."
        return MootError(error.code, f"{error} {advice}")
    return MootError(error.code, error.message)


def perform_once(
    perform: Callable[[Store, list[Any]], Sequence[object]], store: Store, attempts: list[Attempt]
) -> list[bytes | MootError]:
    """Perform the attempts whose keys are new, and return every attempt's encoded result.

    A repeat gets the result of the first attempt with its key.
    """
    known = store.keys.recall([attempt.slot for attempt in attempts if attempt.slot])
    firsts: dict[CallerKey, Attempt] = {}
    fresh = [
        attempt
        for attempt in attempts
        if not attempt.slot
        or (attempt.slot not in known and firsts.setdefault(attempt.slot, attempt) is attempt)
    ]
    results = perform(store, [attempt.work for attempt in fresh]) if fresh else ()
    outcomes = {
        attempt: result if isinstance(result, MootError) else attempt.encode(result)
        for attempt, result in zip(fresh, results, strict=True)
    }
    learned = {
        slot: StoredResult(attempt.digest, outcome)
        for slot, attempt in firsts.items()
        if isinstance(outcome := outcomes[attempt], bytes)
    }
    store.keys.remember(learned)

    def repeat(attempt: Attempt) -> bytes | MootError:
        assert attempt.slot
        first = known.get(attempt.slot) or learned.get(attempt.slot)
        if first is None:  # the first attempt with this key is in this group, and was refused
            return outcomes[firsts[attempt.slot]]
        if not attempt.repeats(first):
            message = f"Key {attempt.slot[1]!r} was used for other content. Use a new key."
            return MootError("key-reused", message)
        return first.result

    return [outcomes.get(attempt) or repeat(attempt) for attempt in attempts]
