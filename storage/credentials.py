"""The credentials that moot itself uses, which runs must not inherit."""

from collections.abc import Collection

from attrs import frozen


@frozen(repr=False)
class Credentials:
    """Secrets, and the variables that lead to secrets.

    `secrets` are texts such as a password. `variables` are pairs of a name and a value, such as
    `PGSSLKEY` and the path of a private key.
    """

    secrets: Collection[str] = ()
    variables: Collection[tuple[str, str]] = ()
