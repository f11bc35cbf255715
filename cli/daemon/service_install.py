"""Installs the daemon as a service of the user's service manager, and uninstalls it."""

import shutil
from contextlib import suppress

from ...gateway.access.tls import load_servable_config
from ...gateway.client.endpoint import Endpoint
from ...storage.errors import MootError
from .service_units import LaunchdAgent, Service, SystemdUnit, installed_service
from .starting import start_daemon, stop_daemon


def install_service(endpoint: Endpoint) -> Service:
    """Install the service, and restart the daemon under it.

    If a new service cannot start, it is removed, and the daemon runs as it did before.
    """
    _require_the_operator(endpoint)
    load_servable_config(endpoint.home)  # fail on a typo before a working daemon is stopped
    earlier = installed_service(endpoint.home)
    kind = LaunchdAgent if shutil.which("launchctl") else SystemdUnit
    service = earlier or kind(endpoint.home)
    service.write()
    was_running = False
    try:
        service.enable()
        was_running = stop_daemon(endpoint, for_good=False)
        start_daemon(endpoint)
    except MootError as error:
        if earlier:
            raise
        service.remove()
        if was_running:
            with suppress(MootError):  # the first failure is the one to report
                start_daemon(endpoint)
        raise MootError(error.code, f"No {service.kind} was installed. {error}") from None
    return service


def uninstall_service(endpoint: Endpoint) -> Service | None:
    """Remove the service, and return it if there was one.

    A daemon that was running is started again without the manager, since agents may depend on it.
    """
    _require_the_operator(endpoint)
    if service := installed_service(endpoint.home):
        was_running = False
        with suppress(MootError):  # it is frozen, or another program's; the service goes anyway
            was_running = stop_daemon(endpoint, for_good=False)
        service.remove()
        if was_running:
            start_daemon(endpoint)
    return service


def _require_the_operator(endpoint: Endpoint) -> None:
    if not endpoint.is_operator:
        raise MootError("forbidden", "Only the operator may install or uninstall the daemon.")
