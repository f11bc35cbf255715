"""Agents whose runs report what they used."""

from moot.actors import Exit, Usage

A_DOLLAR = Usage(900, 100, 300, 1.0)


def ending(*exits):
    """An agent whose runs end in these ways, and then in the last one again and again."""
    left = list(exits)

    async def script(handle, launch):
        return left.pop(0) if len(left) > 1 else left[0]

    return script


def spending(usage=A_DOLLAR):
    return ending(Exit(usage=usage))
