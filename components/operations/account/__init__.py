"""Checks that an AWS account can take a cluster, for `keelson doctor` and the preview. It changes nothing."""
