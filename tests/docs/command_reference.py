"""What is generated from the `@command` declarations.

That is the tables of commands in docs/cli.md, and the commands that agents may run without asking,
as source and as a table in docs/agents/README.md.
"""

import re
from collections import defaultdict
from pathlib import Path

from moot.cli.commands.catalogue import all_commands
from moot.cli.hooks import allowed_commands
from moot.cli.parser.command import GLOBAL_ARGUMENTS
from moot.cli.parser.help import format_usage

from .pages import DOCS, page

_TABLE = r"(?:\|.*\n)+"


def generated_files():
    allowed, source = allowed_prefixes(), Path(allowed_commands.__file__)
    entries = "".join(f'    "{prefix}",\n' for prefix in allowed)
    return {
        DOCS / "cli.md": replace(
            rf"(<!-- Generated from cli/commands: (.*) -->\n\n){_TABLE}",
            lambda match: match[1] + command_table(match[2].split()),
            page("cli.md"),
        ),
        DOCS / "agents/README.md": replace(
            rf"(\| Group \| Commands \|\n\|---\|---\|\n){_TABLE}",
            lambda match: match[1] + allowed_rows(allowed),
            page("agents/README.md"),
        ),
        source: replace(r'(?:    "moot .*\n)+', entries, source.read_text("utf-8")),
    }


def replace(pattern, replacement, text):
    text, count = re.subn(pattern, replacement, text)
    assert count, f"Nothing matches {pattern}"
    return text


def command_table(modules):
    rows = [
        command_row(command)
        for module in modules
        for command in all_commands().values()
        if command.run.__module__ == f"moot.cli.commands.{module}"
    ]
    return "".join(["| Command | Does | Flags | For agents |\n|---|---|---|---|\n", *rows])


def command_row(command):
    own = [a for a in command.arguments if a.help and a not in GLOBAL_ARGUMENTS]
    flags = [a for a in own if not a.is_positional]
    usage = [format_usage(command), *(format_flag(a) for a in flags if a.is_required)]
    usage += ["[-- COMMAND...]"] * command.takes_command
    choices = [
        f"{a.metavar} is one of {', '.join(f'`{choice}`' for choice in a.choices)}."
        for a in command.positionals
        if a.choices
    ]
    cells = [
        f"`{' '.join(usage)}`",
        " ".join([*command.description.split(), *choices]),
        ", ".join(f"`{format_flag(a)}`" for a in flags if not a.is_required),
        ", ".join(["tool"] * bool(command.tool) + ["allowed"] * command.is_preapproved),
    ]
    return "|" + "".join(f" {cell} |" if cell else " |" for cell in cells) + "\n"


def format_flag(flag):
    value = "" if flag.is_switch else f" {flag.metavar}{'...' * flag.takes_many}"
    return flag.label + value


def allowed_prefixes():
    """Return the fewest prefixes that cover exactly the preapproved commands.

    Installed rules are recognised by their text, so existing entries keep their order.
    """
    commands = all_commands()

    def shortest_prefix(name):
        words = name.split()
        for length in range(1, len(words) + 1):
            prefix = words[:length]
            covered = [c for other, c in commands.items() if other.split()[:length] == prefix]
            # One word for a whole group would also allow the commands of later versions.
            is_group = length == 1 and words[0] not in commands
            if not is_group and all(command.is_preapproved for command in covered):
                return " ".join(["moot", *prefix])
        raise AssertionError(f"A rule for `{name}` would also allow a longer command.")

    prefixes = {shortest_prefix(name) for name, c in commands.items() if c.is_preapproved}
    kept = [prefix for prefix in allowed_commands.MESSAGING_COMMANDS if prefix in prefixes]
    return kept + sorted(prefixes - {*kept})


def allowed_rows(prefixes):
    groups = defaultdict(list)
    for prefix in prefixes:
        group, _, verb = prefix.rpartition(" ")
        groups[group].append(f"`{verb}`")
    return "".join(f"| `{group}` | {', '.join(verbs)} |\n" for group, verbs in groups.items())
