"""No run inherits one of moot's own credentials, whatever the variable is called."""

import pytest

from moot.actors.config.credentials import withholding, without_credentials
from moot.storage.secrets import Credentials

from .test_environments import seen_by, start

ALERT_URL = "json://user:sesame@127.0.0.1:9/hook"


def test_the_operators_token_and_an_alert_url_stay_behind_unless_they_are_chosen(moot):
    moot.with_env(OF_THE_DAEMON=ALERT_URL)("daemon", "start")
    moot.configure(f'[alerts]\nurls = ["{ALERT_URL}"]\ndelay = "1d"')
    moot("daemon", "reload")
    token = (moot.home / "operator.token").read_text().strip()
    creator = moot.with_env(HEADER=f"Bearer {token}", PGPASSWORD="mine")
    start(creator, "w", "--env", f"CHOSEN={ALERT_URL}")
    seen = seen_by(moot, "w")
    assert not {"OF_THE_DAEMON", "HEADER"} & seen.keys()
    assert (seen["PGPASSWORD"], seen["CHOSEN"]) == ("mine", ALERT_URL)
    log = (moot.home / "daemon.log").read_text()
    assert "do not inherit HEADER" in log
    assert token not in log


@pytest.mark.parametrize(
    ("password", "name", "value", "is_withheld"),
    [
        ("moot", "PGPASSWORD", "moot", True),
        ("moot", "DATABASE_URL", "postgresql://me:moot@db/x", True),
        ("moot", "DSN", "host=db password='moot' user=me", True),
        ("moot", "JDBC", "jdbc:postgresql://db/x?password=moot&ssl=true", True),
        ("a@b/c", "DATABASE_URL", "postgresql://me:a%40b%2Fc@db/x", True),
        ("s3cr3t", "COPY", "s3cr3t", True),
        ("a-long-password", "NOTE", "it is a-long-password.", True),
        ("moot", "USER", "moot", False),
        ("moot", "PATH", "/opt/moot/bin:/bin", False),
        ("moot", "PGPASSWORD", "moot2", False),
        ("moot", "DATABASE_URL", "postgresql://moot:other@db/moot", False),
        ("1", "CI", "1", False),
    ],
)
def test_a_password_is_told_from_the_same_word_elsewhere(password, name, value, is_withheld):
    with withholding(lambda: Credentials([password])):
        assert without_credentials({name: value}) == ({} if is_withheld else {name: value})
    assert without_credentials({name: value}) == {name: value}
