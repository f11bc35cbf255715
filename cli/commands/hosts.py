"""Commands for the machines that carry out runs."""

from ...storage.errors import MootError
from ..output.render import format_time, table
from ..parser.arguments import arg
from ..parser.command import command
from ..parser.context import Cli


@command(
    "host",
    arg("name", help="the name that --host will give it"),
    example="MOOT_URL=wss://moot.example.com/v1 MOOT_TOKEN=moot_4f1c moot host gpu1",
)
def host(cli: Cli) -> None:
    """Carry out runs on this machine, for the daemon at MOOT_URL.

    It stays in the foreground. Runs start in this folder, with this environment and the profiles
    in this machine's config.toml, and go on if it is stopped.
    """
    from ..host.main import run_host

    if not (cli.endpoint.url and cli.endpoint.token):
        raise MootError(
            "invalid",
            "Set MOOT_URL to the daemon's gateway, and MOOT_TOKEN to a token that "
            "`moot token create NAME --role host` has made there.",
        )
    in_no_project = cli.endpoint.with_token(cli.endpoint.token)
    run_host(in_no_project, cli.args.name)


@command("hosts", example="moot hosts")
def list_hosts(cli: Cli) -> None:
    """List the machines that carry out runs.

    Each is `present`, `away` or `unknown`, and shows what it may run.
    """
    result = cli.call("host.list")
    rows = [
        (
            h["name"],
            h["state"],
            format_time(h["since"]) if "since" in h else "",
            h["runs"],
            h["sessions"],
            h.get("hostname", ""),
            ", ".join([*h.get("agents", ()), *["any command"] * h.get("allows_commands", False)]),
        )
        for h in result["hosts"]
    ]
    headings = ("HOST", "STATE", "SINCE", "RUNS", "SESSIONS", "HOSTNAME", "MAY RUN")
    cli.out.show(result, table(headings, rows, "No hosts. Start one with `moot host NAME`."))


@command("hosts remove", arg("name", help="the host"), example="moot hosts remove gpu1")
def remove(cli: Cli) -> None:
    """Forget a host that is gone for good, and give up its runs."""
    cli.write("host.remove", name=cli.args.name)
    cli.out.show({"removed": cli.args.name}, f"Removed {cli.args.name}.")
