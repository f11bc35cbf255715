"""The benchmarks, which README.md explains. Run them with `make bench`."""
