"""The rules of safety, as pure functions from facts to the next step. They use the standard library alone."""
