"""Runs this machine's etcd members, and backs them up, restores them and defragments them."""
