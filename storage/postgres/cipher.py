"""Encrypts a fleet's secrets with AES-256-GCM."""

import os
from collections.abc import Mapping
from contextlib import suppress

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE_BYTES = 12


class Cipher:
    """A key. Each secret is authenticated with its name, so no row can pass for another."""

    def __init__(self, key: bytes) -> None:
        self._aes = AESGCM(key)

    def encrypt(self, name: str, secret: str) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._aes.encrypt(nonce, secret.encode(), name.encode())

    def decrypt(self, rows: Mapping[str, bytes]) -> dict[str, str]:
        """Return the secrets by name, leaving out any that is damaged or has another key."""
        secrets: dict[str, str] = {}
        for name, row in rows.items():
            nonce, ciphertext = row[:_NONCE_BYTES], row[_NONCE_BYTES:]
            with suppress(InvalidTag, ValueError):  # the latter, if not even the nonce is whole
                secrets[name] = self._aes.decrypt(nonce, ciphertext, name.encode()).decode()
        return secrets
