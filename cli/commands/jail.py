"""Commands for automated notices and the jail."""

from ...actors.base.text import counted, quoted
from ..output.printer import Json
from ..output.render import delivery_text, fields, format_time, table
from ..parser.arguments import ALL_PROJECTS, KEY, arg, flag, optional, usage_error
from ..parser.bodies import body_arguments, read_body
from ..parser.command import ADDITIVE, command
from ..parser.context import Args, Cli
from .sending import QUIET, REVIVE, THREAD


@command(
    "msg notify",
    arg("target", help="the session to tell"),
    *body_arguments(),
    arg("--source", required=True, help="where it comes from, such as ci or pr"),
    arg("--author", metavar="LOGIN", help="who wrote it; an untrusted author's goes to the jail"),
    THREAD,
    QUIET,
    REVIVE,
    KEY,
    example='moot msg notify builder "The build failed on main" --source ci',
    tool=ADDITIVE,
)
def notify(cli: Cli, args: Args) -> None:
    """Send an automated notice from outside, such as a CI result."""
    own = args.pick("source", "author", "quiet", "revive", "key")
    body = read_body(args)
    sent = cli.write("msg.notify", to=args.target, body=body, thread_id=args.thread, **own)
    if message := sent.pop("message", None):
        sent = message | {"body": body} | sent
    delivery = sent["delivery"]
    text = delivery["warning"] if sent["jailed"] else delivery_text(args.target, delivery)
    cli.out.show(sent, text)


@command(
    "msg jail list",
    flag("--released", help="those that were released, in place of those still held"),
    ALL_PROJECTS,
    example="moot msg jail list",
)
def list_jailed(cli: Cli, args: Args) -> None:
    """List quarantined notices, without their bodies."""
    result = cli.call("jail.list", released=args.released, all_projects=args.all_projects)
    rows = [
        (j["id"], j["target_name"], j["source"], j["author"], format_time(j["created_at"]))
        for j in result["jailed"]
    ]
    cli.out.show_revealed(result, table(("ID", "FOR", "SOURCE", "AUTHOR", "TIME"), rows, "None."))
    if result.get("more"):
        cli.out.note("There are older notices, past [messages] jail_list_limit.")


@command(
    "msg jail show", arg("id", help="its id"), example="moot msg jail show jail_1a54f0c2a9e00001"
)
def show_jailed(cli: Cli, args: Args) -> None:
    """Print a quarantined notice (operator only)."""
    jailed = cli.call("jail.show", id=args.id)
    cli.out.show_revealed(jailed, f"{fields(jailed | {'body': ''})}\n{quoted(jailed['body'])}")


@command(
    "msg jail release",
    optional("id", "the notice to deliver"),
    flag("--all", help="with --author: all of that author's notices"),
    arg("--author", metavar="LOGIN", help="whose notices --all releases"),
    example="moot msg jail release --all --author octocat",
)
def release(cli: Cli, args: Args) -> None:
    """Deliver quarantined notices, once (operator only).

    Give one ID, or `--all` with `--author`.
    """
    result = _release_or_reject(cli, "jail.release")
    warnings = {sent["delivery"].get("warning", "") for sent in result["released"]}
    sentence = " ".join([f"Released {counted(len(result['released']), 'notice')}.", *warnings])
    cli.out.show(result, sentence.strip())


@command(
    "msg jail reject",
    optional("id", "the notice to delete"),
    flag("--all", help="with --author: all of that author's notices"),
    arg("--author", metavar="LOGIN", help="whose notices --all rejects"),
    example="moot msg jail reject jail_1a54f0c2a9e00001",
)
def reject(cli: Cli, args: Args) -> None:
    """Delete quarantined notices without delivering them (operator only).

    Give one ID, or `--all` with `--author`.
    """
    result = _release_or_reject(cli, "jail.reject")
    cli.out.show(result, f"Rejected {counted(len(result['rejected']), 'notice')}.")


def _release_or_reject(cli: Cli, method: str) -> Json:
    args = cli.args
    if args.all != bool(args.author) or args.all == bool(args.id):
        raise usage_error("Give an ID, or --all with --author.")
    return cli.write(method, id=args.id, author=args.author)
