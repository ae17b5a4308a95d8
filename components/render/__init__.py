"""Pure functions that turn the spec into user data, IAM policies, firewall rules and other documents."""
