"""Runs the user's commands, such as pulumi and kubectl, so that they reach the sandbox and nothing else."""
