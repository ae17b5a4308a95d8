"""Benchmarks: each figure beside its floor, in the same run. See docs/performance.md."""
