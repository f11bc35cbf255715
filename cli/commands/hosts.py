"""Commands for the machines that carry out runs."""

from ...storage.errors import MootError
from ..output.printer import Json
from ..output.render import Row, format_time, table
from ..parser.arguments import arg
from ..parser.command import command
from ..parser.context import Args, Cli


@command(
    "host",
    arg("name", help="the name that --host will give it"),
    example="MOOT_URL=wss://moot.example.com/v1 MOOT_TOKEN=moot_4f1c moot host gpu1",
)
def host(cli: Cli, args: Args) -> None:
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
    run_host(in_no_project, args.name)


@command("hosts", example="moot hosts")
def list_hosts(cli: Cli, args: Args) -> None:
    """List the machines that carry out runs.

    Each is `present`, `away` or `unknown`, and shows what it may run.
    """
    result = cli.call("host.list")
    headings = ("HOST", "STATE", "SINCE", "RUNS", "SESSIONS", "HOSTNAME", "MAY RUN")
    empty = "No hosts. Start one with `moot host NAME`."
    cli.out.show(result, table(headings, map(_host_row, result["hosts"]), empty))


def _host_row(host: Json) -> Row:
    since, hostname = format_time(host.get("since", "")), host.get("hostname", "")
    any_command = ["any command"] if host.get("allows_commands") else []
    may_run = ", ".join([*host.get("agents", ()), *any_command])
    return host["name"], host["state"], since, host["runs"], host["sessions"], hostname, may_run


@command("hosts remove", arg("name", help="the host"), example="moot hosts remove gpu1")
def remove(cli: Cli, args: Args) -> None:
    """Forget a host that is gone for good, and give up its runs."""
    cli.write("host.remove", name=args.name)
    cli.out.show({"removed": args.name}, f"Removed {args.name}.")
