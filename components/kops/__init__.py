"""Turns the manifests of a kOps cluster into a stack."""
