"""Commands for the daemon and its settings."""

from contextlib import closing, suppress

from ...actors.base.text import one_line
from ...actors.base.toml import as_toml
from ...gateway.client.blocking import BlockingClient
from ...gateway.client.endpoint import Endpoint, NoDaemon, Unresponsive
from ...storage.errors import MootError
from ..daemon.starting import PROBE_SECONDS, start_daemon, stop_daemon
from ..output.printer import Json
from ..output.render import fields
from ..parser.arguments import flag
from ..parser.command import command
from ..parser.context import Args, Cli

_HIDDEN_FLAGS = (flag("--detached"), flag("--on-demand"), flag("--unless-running"))


def _call_if_running(cli: Cli, method: str) -> Json:
    """Call the daemon without starting it. Raise `NoDaemon` if none answers."""
    endpoint = cli.endpoint.for_daemon_control()
    with closing(BlockingClient(endpoint, reconnect_timeout=0, timeout=PROBE_SECONDS)) as client:
        return client.call(method, {})


def _show_status(cli: Cli, status: Json) -> None:
    cli.out.show(status, fields(status | {"embedded": "yes" if status["embedded"] else ""}))


def _local_endpoint(cli: Cli) -> Endpoint:
    if cli.endpoint.url:
        raise MootError("invalid", "MOOT_URL is set. Start or stop a daemon on its own machine.")
    return cli.endpoint


@command("daemon start", example="moot daemon start")
def start(cli: Cli, args: Args) -> None:
    """Start the daemon in the background, unless it runs already."""
    try:
        status = _call_if_running(cli, "daemon.status")
    except NoDaemon as error:
        if cli.endpoint.url or isinstance(error, Unresponsive):
            raise
        start_daemon(cli.endpoint, on_purpose=True)
        with closing(BlockingClient(cli.endpoint.for_daemon_control())) as client:
            status = client.call("daemon.status", {})
    _show_status(cli, status)


@command("daemon run", *_HIDDEN_FLAGS, example="moot daemon run")
def run(cli: Cli, args: Args) -> None:
    """Run the daemon in the foreground."""
    if args.unless_running:  # launchd would retry a failing daemon for ever.
        with suppress(NoDaemon):
            _call_if_running(cli, "daemon.status")
            return
    from ..daemon.process import run_daemon
    from ..host.local_runs import OwnRuns
    from ..runners.launcher import ProcessLauncher

    home = cli.endpoint.home
    launcher = ProcessLauncher(home, lends_variables=not args.on_demand)
    run_daemon(
        home, launcher, OwnRuns(home, launcher), detached=args.detached, on_demand=args.on_demand
    )


@command("daemon stop", example="moot daemon stop")
def stop(cli: Cli, args: Args) -> None:
    """Stop the daemon. Agents go on running, and only the operator's commands start it again."""
    was_running = stop_daemon(_local_endpoint(cli), for_good=True)
    sentence = "The daemon has stopped." if was_running else "No daemon was running."
    cli.out.show({"stopped": was_running}, sentence)


@command("daemon restart", example="moot daemon restart")
def restart(cli: Cli, args: Args) -> None:
    """Restart the daemon. Runs and blocked commands carry on."""
    from ...gateway.access.tls import load_servable_config

    load_servable_config(_local_endpoint(cli).home)  # A typo must not stop a working daemon.
    stop_daemon(cli.endpoint, for_good=False)
    start(cli, args)


@command("daemon install", example="moot daemon install")
def install(cli: Cli, args: Args) -> None:
    """Run the daemon as a systemd user unit or a launchd agent, from now on."""
    from ..daemon.service_install import install_service

    service = install_service(_local_endpoint(cli))
    sentence = f"The daemon runs as the {service.kind} {service.name}, in {one_line(service.path)}."
    result = {"service": service.name, "path": service.path}
    cli.out.show(result, f"{sentence}\n{service.advice}".strip())


@command("daemon uninstall", example="moot daemon uninstall")
def uninstall(cli: Cli, args: Args) -> None:
    """Remove that service. Commands then start the daemon themselves again."""
    from ..daemon.service_install import uninstall_service

    service = uninstall_service(_local_endpoint(cli))
    sentence = f"Removed {one_line(service.path)}." if service else "No service was installed."
    cli.out.show({"uninstalled": service is not None}, sentence)


@command("daemon reload", example="moot daemon reload")
def reload(cli: Cli, args: Args) -> None:
    """Read config.toml again.

    It also reads the certificate again.
    """
    result = _call_if_running(cli, "daemon.reload")
    waiting = ", ".join(result["needs_restart"])
    cli.out.show(result, f"Reloaded. These need a restart: {waiting}." if waiting else "Reloaded.")


@command("daemon status", example="moot daemon status --json")
def status(cli: Cli, args: Args) -> None:
    """Say where the daemon runs. Exits 5 if none does.

    It gives the daemon's `pid`, `socket`, `url` and `role`, and starts nothing.
    """
    _show_status(cli, _call_if_running(cli, "daemon.status"))


@command("config show", example="moot config show")
def show_config(cli: Cli, args: Args) -> None:
    """Print the settings in force, as TOML."""
    tables: dict[str, Json] = cli.call("config.show")["config"]
    agents = {f"agents.{as_toml(name)}": profile for name, profile in tables["agents"].items()}
    text = "\n\n".join(
        "\n".join([f"[{name}]", *(f"{key} = {as_toml(value)}" for key, value in table.items())])
        for name, table in (tables | agents).items()
        if name != "agents"
    )
    cli.out.show(tables, text)
