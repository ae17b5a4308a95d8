"""The checks that compare several settings with each other."""
