"""Gets, issues and renews the certificates and tokens by which machines prove who they are."""
