"""`make test` puts most faults at a sample of the disk's operations, and `make soak` at all."""

import os

STRIDE = 1 if os.environ.get("MOOT_EVERY_FAULT") else 7
