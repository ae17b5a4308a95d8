"""The code that acts on a running cluster: health waits, drains, rolls and restores."""
