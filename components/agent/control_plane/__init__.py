"""Runs the Kubernetes control plane, and does the masters' work for the other nodes."""
