"""Turns a stack file, or the config that Pulumi hands a program, into a checked spec."""
