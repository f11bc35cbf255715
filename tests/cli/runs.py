"""What a headless run has written, and where it has got to."""

from tests.support.waiting import eventually


def lines_of(moot, name):
    path = moot.folder / name
    return path.read_text().splitlines() if path.exists() else []


def reaches(moot, name, state, **fields):
    client = moot.client()

    def session():
        found = client.session(name)
        wanted = {"state": state, **fields}.items()
        return all(getattr(found, field) == value for field, value in wanted) and found

    return eventually(session)
