"""Merges each group's kubelet settings, and checks that the kubelet would start with them."""
