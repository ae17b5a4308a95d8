"""Readers turn one value of the config into its proper form, or say why they cannot."""
