"""The sandbox emulates an AWS account, with real machines, on one Linux host."""

from . import emulator

# Done here, so that it holds in every process of the sandbox: the daemon, the providers and the wrappers.
emulator.use_cached()
