"""Builds the stack's cluster, in a network that exists already."""

import pulumi

from pulumi_keelson import Cluster, load_stack

cluster = Cluster("cluster", load_stack())

for name, value in cluster.outputs.items():
    pulumi.export(name, value)
