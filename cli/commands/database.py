"""Commands that back up, restore, export and move the database. None starts a daemon."""

import os
import re

from ...actors.base.home import Home
from ...actors.base.text import counted, shell_word
from ...storage.errors import MootError
from ..parser.arguments import arg, flag, optional, usage_error
from ..parser.command import command
from ..parser.context import Args, Cli


def _operators_home(cli: Cli) -> Home:
    """Return the home, after checking that the caller is the operator on its machine."""
    endpoint = cli.endpoint
    if endpoint.url:
        raise MootError("invalid", "MOOT_URL is set. Run this on the daemon's own machine.")
    if not endpoint.is_operator or cli.args.acting_as:
        raise MootError("forbidden", "Only the operator may do this: it covers everyone's mail.")
    return endpoint.home


def _storage_url(home: Home) -> str:
    from ...actors.config.settings import load_config

    return load_config(home.config).storage.url


def _home_on_sqlite(cli: Cli) -> Home:
    """Return the operator's home, or refuse if the fleet is stored in PostgreSQL."""
    if _storage_url(home := _operators_home(cli)):
        raise MootError(
            "invalid",
            "This fleet is stored in PostgreSQL. Back it up with `pg_dump --schema=moot`, and "
            "restore it with `psql` or `pg_restore` while its daemons are stopped.",
        )
    return home


def _require_database(home: Home) -> Home:
    """Return `home`, or raise if its database is missing or lost."""
    from ...actors.writer.lost_database import check_not_lost

    check_not_lost(home)
    if not os.path.exists(home.database):
        raise MootError("no-database", f"There is no database in {home.path}. Check MOOT_HOME.")
    return home


@command(
    "backup",
    arg("file", help="where to put it; it must not exist yet"),
    example="moot backup moot-monday.db",
)
def backup(cli: Cli, args: Args) -> None:
    """Copy the database to a file, even while agents work (operator only)."""
    from ..daemon.backups import back_up

    path = os.path.abspath(args.file)
    back_up(_require_database(_home_on_sqlite(cli)), path)
    size = os.path.getsize(path)
    cli.out.show({"file": path, "bytes": size}, f"Backed up to {path} ({size:,} bytes).")


@command(
    "restore",
    optional("file", help="a file that `moot backup` made"),
    flag("--salvage", help="take FILE, which may be moot.db, despite wrong checksums"),
    flag("--empty", help="start afresh with an empty database, in place of a FILE"),
    example="moot daemon stop && moot restore moot-monday.db",
)
def restore(cli: Cli, args: Args) -> None:
    """Put a backup in the database's place, and keep the old one aside (operator only)."""
    from ..daemon.backups import restore, start_afresh

    if bool(args.file) == args.empty:
        raise usage_error("Name a file that `moot backup` made, or else pass --empty.")
    home = _home_on_sqlite(cli)
    if args.empty:
        path, done = "", "The database is empty."
        previous = start_afresh(home)
    else:
        path = os.path.abspath(args.file)
        previous = restore(home, path, salvage=args.salvage)
        done = f"Restored {path}."
        if args.salvage:
            done += " Its text may have been changed, and its latest commits may be missing."
    kept = f"The old database is now {previous}.\n" if previous else ""
    text = f"{done}\n{kept}Start the daemon with `moot daemon start`."
    cli.out.show({"restored": path, "previous": previous}, text)


@command("export", example="moot export > moot.jsonl")
def export(cli: Cli, args: Args) -> None:
    """Print all sessions, rooms, requests and messages as JSON Lines (operator only)."""
    from ...storage.exports import export_records

    cli.out.json, home = True, _operators_home(cli)
    for record in export_records(_storage_url(home) or _require_database(home).database):
        cli.out.show(record, "")


@command(
    "storage move",
    arg("to", help="the URL of an empty PostgreSQL database, or a new SQLite file"),
    example="moot daemon stop && moot storage move postgresql://moot@db.example.com/moot",
)
def move(cli: Cli, args: Args) -> None:
    """Carry a stopped fleet to PostgreSQL, or back to SQLite (operator only)."""
    from ...actors.config.settings import load_config
    from ...actors.writer.key_file import KeyFile
    from ...storage.database import is_url
    from ...storage.opening import name_of
    from ..daemon.storage_move import move

    home, target = _operators_home(cli), args.to
    if not is_url(target):
        if re.search(r":/|password=", target):  # A later error would print the password.
            raise MootError("invalid", "That is no file, and no URL that starts postgresql://.")
        target = os.path.realpath(target)
    source = configured = load_config(home.config).storage.database_address(home)
    if configured == target:  # The settings were changed first.
        source = home.database
    if not is_url(source):
        source = _require_database(home).database
    if source == target:
        raise MootError("exists", f"The fleet is in {target} already. Name where it is to go.")
    rows = move(home, source, target)

    if is_url(target):
        steps = [] if configured == target else [f"Set [storage] url to that URL in {home.config}."]
    else:
        steps = [f"Remove [storage] url from {home.config}."] if is_url(source) else []
        steps += [] if target == home.database else [f"Run `moot restore {shell_word(target)}`."]
    old, new = name_of(source), name_of(target)
    lines = [
        f"Moved {counted(rows['sessions'], 'session')} and {counted(rows['messages'], 'message')} "
        f"to {new}.",
        f"The old copy stays in {old}.",
        *(["moot does not start until you switch:"] if steps else []),
        *(f"  {step}" for step in steps),
        "Then start the daemon with `moot daemon start`.",
    ]
    if is_url(target):
        lines.append(f"Other daemons and restored dumps need a copy of {KeyFile(home).path}.")
    counts = {table: rows[table] for table in ("sessions", "messages")}
    cli.out.show({"from": old, "to": new, **counts, "steps": steps}, "\n".join(lines))
