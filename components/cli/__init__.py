"""The keelson command, which does only what Pulumi has no command for."""
