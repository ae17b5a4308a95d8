"""Turns a stock machine into a node: the steps of the boot, and the order in which they run."""
