"""What the agent does beside and after the boot: periodic duties, and the operator's requests."""
