"""Measures each figure against a baseline, its floor, from the same run. See docs/performance.md."""
