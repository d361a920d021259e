"""Rondel beside its peers and against its limits. See `python -m benchmarks --help`."""
