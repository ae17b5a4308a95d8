"""Gets a machine's programs, packages and images: from the cluster's bucket, or else from their own sites."""
