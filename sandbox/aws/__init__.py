"""Emulates AWS's APIs with moto, plus corrections where moto behaves differently from AWS."""
