"""Gives a machine a serial console: a terminal whose output is kept in a file."""

import os
import select
import termios
import threading
from pathlib import Path

from ..paths import state_dir

OUTPUT_BYTES = 64 * 1024  # what GetConsoleOutput gives


def output(instance_id: str) -> str:
    file = _file(instance_id)
    if not file.exists():
        return ""
    return file.read_bytes()[-OUTPUT_BYTES:].decode(errors="replace").replace("\r", "")


class Console:
    def __init__(self, instance_id: str) -> None:
        # Holding the machine's end open keeps the terminal alive between its writers.
        self._ours, self._theirs = os.openpty()
        termios.tcsetwinsize(self._theirs, (50, 200))
        self.path = os.ttyname(self._theirs)
        self._closing = threading.Event()
        self._recorder = threading.Thread(target=self._record, args=[_file(instance_id)], daemon=True)
        self._recorder.start()

    def close(self) -> None:
        self._closing.set()
        self._recorder.join()
        os.close(self._ours)
        os.close(self._theirs)

    def _record(self, file: Path) -> None:
        file.parent.mkdir(exist_ok=True)
        with file.open("ab", buffering=0) as record:
            while True:
                if select.select([self._ours], [], [], 0.2)[0]:
                    record.write(os.read(self._ours, 65536))
                elif self._closing.is_set():
                    return


def _file(instance_id: str) -> Path:
    return state_dir() / "consoles" / instance_id
