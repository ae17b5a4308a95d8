"""Builds the cluster that the stack's config describes."""

import pulumi

from pulumi_keelson import Cluster, load_stack

cluster = Cluster("cluster", load_stack())

for name, value in cluster.outputs.items():
    pulumi.export(name, value)
