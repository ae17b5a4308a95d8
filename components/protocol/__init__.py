"""What operators and agents agree on. It ships with the agent, and uses the standard library alone."""
