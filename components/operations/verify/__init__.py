"""Tries on a running cluster what workloads need, with pods in a namespace that is deleted afterwards."""
