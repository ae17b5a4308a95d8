"""The objects that Keelson keeps in a cluster."""
