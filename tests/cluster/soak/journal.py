"""What each program of the soak saw. It is in a file, which outlives a writer that is killed."""

import json
from collections import defaultdict
from pathlib import Path


class Journal:
    def __init__(self, folder, name):
        self.folder = folder
        self.name = name
        self._path = Path(folder, name)

    def note(self, kind, *values):
        with open(self._path, "ab", buffering=0) as file:
            file.write(json.dumps([kind, *values]).encode() + b"\n")

    def count(self, kind):
        return self._text().count(f'["{kind}"')

    def read(self):
        """The values of the notes, by their kind."""
        notes = defaultdict(list)
        for kind, *values in map(json.loads, self._text().split("\n")[:-1]):
            notes[kind].append(values)
        return notes

    def _text(self):
        return self._path.read_text() if self._path.exists() else ""
