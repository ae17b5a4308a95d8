"""The program on every machine: it turns stock Debian 13 into a node or etcd host, and maintains it."""
