"""Readers: functions that validate one config value and return it in normal form."""
