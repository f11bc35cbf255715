"""`make test-slow` puts most faults at a sample of the disk's operations, `make soak` at all."""

import os

EVERY_FAULT = bool(os.environ.get("MOOT_EVERY_FAULT"))
STRIDE = 1 if EVERY_FAULT else 7
