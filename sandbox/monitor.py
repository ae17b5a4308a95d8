"""The process that watches over a sandbox from outside its namespaces and limits.

It runs the recorder, stops the sandbox when its owner ends, and cleans up if the daemon crashes.
"""

import signal
import sys
import time
from contextlib import nullcontext

from . import lifecycle, owner, recorder
from .daemon_files import daemon_pid
from .paths import state_dir

POLL_SECONDS = 0.25


def main() -> None:
    owner_has_ended = owner.watch()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # lets the recorder write its last lines
    with recorder.recording() if "--machines" in sys.argv else nullcontext():
        has_crashed = False
        while state_dir().exists() and not owner_has_ended():
            if not has_crashed and daemon_pid() is None:
                # This waits for a `start` or `stop` that is under way, and then looks again.
                has_crashed = lifecycle.clean_up_after_crash()
            time.sleep(POLL_SECONDS)
        lifecycle.stop()


if __name__ == "__main__":
    main()
