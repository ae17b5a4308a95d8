"""The resources that the components are made of: machines, launch templates, roles, keys and buckets."""
