"""What a change to a stack will do, for the people who review it. Imports no Pulumi."""
