"""The typed settings of a cluster, with their defaults and descriptions."""
