"""What a user sees when the bytes of a message change on disk, and the ways out."""

from moot.storage.schema import APPLICATION_ID, MIGRATIONS
from tests.support.database_files import change_bytes, editing

from .findings import problems


def test_a_changed_message_is_refused_until_it_is_salvaged(moot):
    moot.client().pub("orders", "pay 100 dollars")
    moot("daemon", "stop")
    change_bytes(moot.home / "moot.db", b"pay 100", b"pay 900")

    assert moot("msg", "sub", "-t", "orders", code=1).error["code"] == "storage-damaged"
    [finding] = problems(moot, "database", code=1)
    assert "checksum" in finding
    assert moot("restore", "home/moot.db", code=1).error["code"] == "storage-damaged"

    assert "may have been changed" in moot.text("restore", "home/moot.db", "--salvage").out
    assert moot("msg", "sub", "-t", "orders").bodies == ["pay 900 dollars"]


def test_the_doctor_does_not_call_a_database_without_checksums_whole(moot):
    moot.home.mkdir(mode=0o700)
    with editing(moot.home / "moot.db") as as_after_a_full_disk:
        as_after_a_full_disk.execute(";".join(MIGRATIONS)).fetchall()
        as_after_a_full_disk.pragma("application_id", APPLICATION_ID)
        as_after_a_full_disk.pragma("user_version", len(MIGRATIONS))
    [finding] = problems(moot, "database")
    assert "no checksums" in finding
