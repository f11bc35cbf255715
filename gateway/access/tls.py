"""Loads the gateway's TLS certificate."""

import os
import ssl
from typing import NoReturn

from ...actors.base.home import Home
from ...actors.config.settings import Config, Gateway, load_config
from ...storage.errors import MootError


def tls_context(home: Home, settings: Gateway) -> ssl.SSLContext | None:
    """Return the server's TLS context, or None if no certificate is configured."""
    if not settings.tls_cert:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    cert, key = (
        home.file(os.path.expanduser(path))
        for path in (settings.tls_cert, settings.tls_key or settings.tls_cert)
    )

    def refuse_to_ask() -> NoReturn:
        raise OSError("it has a passphrase, which a daemon cannot ask for")

    try:
        context.load_cert_chain(cert, key, refuse_to_ask)
    except OSError as error:
        why = f"gateway.tls_cert: Cannot load {cert} with the key {key}: {error}."
        raise MootError("bad-config", why) from None
    return context


def peer_tls_context(home: Home, settings: Gateway) -> ssl.SSLContext:
    """Return a context that trusts the system's authorities and this daemon's own certificate.

    The other daemons of the fleet may use the same certificate.
    """
    context = ssl.create_default_context()
    if settings.tls_cert:
        context.load_verify_locations(home.file(os.path.expanduser(settings.tls_cert)))
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def load_servable_config(home: Home) -> Config:
    """Load the settings, and check that a restart could load their certificate."""
    config = load_config(home.config)
    tls_context(home, config.gateway)
    return config
