"""The outside tools that judge moot as a library."""

import json
import subprocess

from tests.docs.pages import DOCS

TYPESCRIPT = DOCS / "examples" / "typescript"

_EXAMPLE = json.loads((TYPESCRIPT / "package.json").read_text())
_PINS = _EXAMPLE["dependencies"] | _EXAMPLE["devDependencies"]
_PINS |= {"@open-rpc/meta-schema": "1.14.9", "@json-schema-tools/meta-schema": "1.8.0"}
NODE_PACKAGES = tuple(f"{name}@{version}" for name, version in _PINS.items())


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
