"""Builds the Kubernetes objects that Keelson keeps in a cluster."""

from .identity import needs_issuer

__all__ = ["needs_issuer"]
