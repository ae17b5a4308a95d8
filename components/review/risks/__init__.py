"""Says what a change puts at risk, worst first."""
