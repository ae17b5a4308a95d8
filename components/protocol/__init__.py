"""What the operator and the agents agree on. It ships with the agent, and uses the standard library alone.

The operator is Keelson on the user's computer or in CI: `pulumi up`, or the `keelson` command.
"""
