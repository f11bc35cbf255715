"""Commands for tokens."""

from ..output.printer import Json
from ..output.render import Row, format_time, table
from ..parser.arguments import KEY, arg, duration, optional
from ..parser.command import command
from ..parser.context import Args, Cli

_ROLES = ("viewer", "notifier", "enrol", "host")


@command(
    "token create",
    arg("name", help="what the token is called in lists and in the log"),
    arg("--role", required=True, choices=_ROLES, help="what its holder may do"),
    arg("--expires", type=duration, help="it stops working after this long"),
    KEY,
    example="moot token create ci --role notifier --project shop --expires 90d",
)
def create(cli: Cli, args: Args) -> None:
    """Make a token with a role, and print it once (operator only).

    A viewer reads and changes nothing. A notifier only sends automated messages. With enrol, an
    agent's hooks register it from another machine. A host carries out runs.
    With --project the token reaches only that project, and otherwise all.
    """
    made = cli.write("token.create", **args.pick("name", "role", "project", "expires", "key"))
    cli.out.show(made, made["token"])
    if not cli.out.json:
        scope = f"only the project {args.project}" if args.project else "every project"
        cli.out.note(f"It reaches {scope}, and cannot be shown again. Give it as MOOT_TOKEN.")


@command("token list", example="moot token list")
def list_tokens(cli: Cli, args: Args) -> None:
    """List the named tokens (operator only)."""
    result = cli.call("token.list")
    headings = ("NAME", "ROLE", "PROJECT", "CREATED", "EXPIRES")
    empty = "No named tokens. `moot token create NAME --role ROLE` makes one."
    cli.out.show(result, table(headings, map(_token_row, result["tokens"]), empty))


def _token_row(token: Json) -> Row:
    project, created = token.get("project", "(all)"), format_time(token["created_at"])
    expires = "expired" if token.get("expired") else format_time(token.get("expires_at", ""))
    return token["name"], token["role"], project, created, expires or "never"


@command("token revoke", arg("name", help="its name"), KEY, example="moot token revoke ci")
def revoke(cli: Cli, args: Args) -> None:
    """Void a named token, and close its connections (operator only)."""
    token = cli.write("token.revoke", name=args.name, key=args.key)
    cli.out.show(token, f"Revoked {token['name']}.")


@command(
    "token rotate",
    optional("session", "by default, the operator"),
    example="moot token rotate reviewer",
)
def rotate(cli: Cli, args: Args) -> None:
    """Replace a session's token or the operator's, and print the new one (operator only).

    The old token's connections are closed. A new token for the operator signs every browser out.
    """
    rotated = cli.write("token.rotate", session=args.session)
    cli.out.show(rotated, rotated["token"])
    if rotated.get("has_run"):
        cli.out.note(
            "Its live run has the old token, and can no longer act. End it with "
            "`moot session stop`; the next run gets the new one."
        )
