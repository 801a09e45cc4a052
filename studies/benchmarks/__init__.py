"""Benchmarks. Each module prints a table; run one with `tom benchmark NAME`."""
