import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from moot.actors.base.home import write_atomically


@pytest.mark.parametrize(("synced", "syncs"), [("fully", 2), ("content", 1), ("no", 0)])
def test_a_write_syncs_as_much_as_its_caller_asks(tmp_path, monkeypatch, synced, syncs):
    calls = []
    monkeypatch.setattr(os, "fsync", calls.append)
    write_atomically(str(tmp_path / "file"), "né\r\n", synced=synced)
    assert ((tmp_path / "file").read_bytes(), len(calls)) == ("né\r\n".encode(), syncs)


@pytest.mark.parametrize(("private", "mode"), [(True, 0o600), (False, 0o754)])
def test_only_a_file_that_is_not_private_keeps_its_mode(tmp_path, private, mode):
    (file := tmp_path / "file").touch()
    file.chmod(0o754)
    write_atomically(str(file), b"new", private=private)
    assert file.stat().st_mode & 0o777 == mode


def test_a_failed_write_leaves_no_temporary_file(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(IsADirectoryError):
        write_atomically(str(tmp_path / "folder"), "text")
    assert os.listdir(tmp_path) == ["folder"]


def test_threads_may_write_the_same_file_at_once(tmp_path):
    file, texts = tmp_path / "file", [str(number) * 10_000 for number in range(200)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(partial(write_atomically, str(file), synced="no", private=False), texts))
    assert file.read_text() in texts
