"""Compiled loops, the choice of CPU level, and threads. This package knows only arrays."""
