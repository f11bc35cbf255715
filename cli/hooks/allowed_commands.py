"""The commands that agents may run without asking. Each entry is a prefix of a command line.

`python -m tests.docs.reference` writes this file from `@command.preapproved(...)`, so that
starting an agent does not have to import every command.
"""

MESSAGING_COMMANDS = (
    "moot page",
    "moot primer",
    "moot msg send",
    "moot msg inbox",
    "moot msg request",
    "moot msg requests",
    "moot msg respond",
    "moot msg pub",
    "moot msg sub",
    "moot msg ack",
    "moot msg topics",
    "moot msg show",
    "moot msg list",
    "moot msg search",
    "moot msg scheduled",
    "moot queue add",
    "moot queue take",
    "moot queue join",
    "moot queue leave",
    "moot queue show",
    "moot queue list",
    "moot queue wait",
    "moot rooms",
    "moot room list",
    "moot room create",
    "moot room join",
    "moot room leave",
    "moot room post",
    "moot room read",
    "moot room context",
    "moot session list",
    "moot session show",
    "moot session return",
)
