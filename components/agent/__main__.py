"""The entry point of the agent's archive."""

import importlib

# Debian's image has no botocore package, but the AWS CLI brings its own and makes it importable.
importlib.import_module("awscli")
importlib.import_module("keelson_agent.agent.main").main()
