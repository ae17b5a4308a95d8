"""AWS on one machine."""

from . import emulator

# Done here, so that it holds in every process of the sandbox: the daemon, the providers and the wrappers.
emulator.use_cached()
