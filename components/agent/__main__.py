"""The entry point of the agent's archive."""

import importlib
import sys

trial = importlib.import_module("keelson_agent.agent.change.trial")
if sys.argv[1:] == [trial.WATCH_COMMAND]:  # the watchdog starts quickly, and needs only the standard library
    trial.watch()
else:
    # Debian's image has no botocore package, but the AWS CLI brings its own and makes it importable.
    importlib.import_module("awscli")
    importlib.import_module("keelson_agent.agent.main").main()
