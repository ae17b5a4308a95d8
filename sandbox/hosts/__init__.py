"""Builds on the host what the emulated account says: machines, networks, volumes, load balancers and DNS."""
