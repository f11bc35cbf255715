"""The benchmarks, which docs/performance.md explains. Run them with `make bench`."""
