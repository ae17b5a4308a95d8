"""Explains to reviewers what a change to a stack will do. It imports no Pulumi."""
