"""Puts new files on trial, and keeps or undoes them.

A watchdog, which is the agent from before the change, undoes it unless the new agent's boot ends in time.
Two releases therefore share the files in FOLDER, whose names and fields never change.
"""

import json
import shutil
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from ...protocol import machine_files
from ...protocol.errors import Failure
from ...protocol.machine_files import Files
from ...protocol.status import Undone
from ...protocol.systemd import command_line, unit_file
from ..system import ARCHIVE, RUNTIME, STATE, UNITS, attempt, journal, run, write

WATCH_COMMAND = "watch-change"
FOLDER = STATE / "change"  # it is there from the start of a trial until the machine is up again
ON_TRIAL = FOLDER / "trial.json"  # the agent deletes it to keep the change, or the watchdog renames it first
UNDOING = FOLDER / "undoing.json"
FAILURE = FOLDER / "failure.json"
FORMER_AGENT = FOLDER / "agent.pyz"
UNDONE = STATE / "undone.json"
MUST_REBOOT = RUNTIME / "must-reboot"
WATCHDOG = UNITS / "keelson-watchdog.service"
WATCHDOG_AT_BOOT = UNITS / "multi-user.target.wants" / WATCHDOG.name


@dataclass(frozen=True)
class Trial:
    former: Files
    wanted: Files
    begun: float  # in Unix time, which a reboot doesn't reset
    seconds: int
    reboots: bool = False
    renews_pods: bool = False
    needs_ready_node: bool = False


def present_files() -> dict[str, str]:
    return {path: Path(path).read_text() for path in machine_files.PATHS if Path(path).exists()}


def read(record: Path) -> Trial | None:
    try:
        values = json.loads(record.read_text())
    except FileNotFoundError:
        return None
    return Trial(**{field.name: values[field.name] for field in fields(Trial) if field.name in values})


def last_undone() -> Undone | None:
    return Undone.from_document(json.loads(UNDONE.read_text())) if UNDONE.exists() else None


def begin(trial: Trial) -> None:
    """Start the watchdog, and only then write the new files. `restart_agent` must follow."""
    FOLDER.mkdir(parents=True)
    shutil.copy(ARCHIVE, FORMER_AGENT)
    run("sync", FORMER_AGENT)
    service = {"ExecStart": command_line("python3", FORMER_AGENT, WATCH_COMMAND), "Restart": "on-failure"}
    write(WATCHDOG, unit_file({"Unit": {"StartLimitIntervalSec": "0"}, "Service": service}), 0o644)
    WATCHDOG_AT_BOOT.unlink(missing_ok=True)
    WATCHDOG_AT_BOOT.symlink_to(WATCHDOG)
    UNDONE.unlink(missing_ok=True)
    write(ON_TRIAL, json.dumps(asdict(trial)))
    run("systemctl", "restart", WATCHDOG.name)
    _switch(trial.former, trial.wanted, trial.reboots)


def restart_agent() -> None:
    run("systemctl", "restart", "--no-block", Path(machine_files.AGENT_UNIT).name)


def note_failure(reason: str, is_final: bool) -> None:
    """Leave the reason for the watchdog, which acts at once on one that is final."""
    if not (FAILURE.exists() and json.loads(FAILURE.read_text())["final"]):
        write(FAILURE, json.dumps({"reason": reason, "final": is_final}))


def end(booted_with: Files) -> None:
    """Keep the files with which the boot has now ended, unless the watchdog has come first."""
    ON_TRIAL.unlink(missing_ok=True)
    if UNDOING.exists():
        raise Failure("the change is being undone")
    if present_files() != booted_with:
        restart_agent()
        raise Failure("the change has been undone")
    attempt("systemctl", "stop", WATCHDOG.name)
    for file in (WATCHDOG_AT_BOOT, WATCHDOG):
        file.unlink(missing_ok=True)
    shutil.rmtree(FOLDER, ignore_errors=True)


def watch() -> None:
    """Wait for the trial to end, and undo it if it fails or its time is up. This is the watchdog."""
    while (trial := read(ON_TRIAL)) and not _has_failed(trial):
        time.sleep(0.5)
    with suppress(FileNotFoundError):  # the change was kept, or a reboot has cut its undoing short
        ON_TRIAL.rename(UNDOING)
    if trial := read(UNDOING):
        undone = Undone(machine_files.digest(trial.wanted), _reason(trial))
        write(UNDONE, json.dumps(undone.to_document()))
        _switch(trial.wanted, trial.former, trial.reboots)
        UNDOING.unlink()
        restart_agent()


def _has_failed(trial: Trial) -> bool:
    is_final = FAILURE.exists() and json.loads(FAILURE.read_text())["final"]
    return bool(is_final) or time.time() > trial.begun + trial.seconds


def _reason(trial: Trial) -> str:
    if FAILURE.exists():
        return str(json.loads(FAILURE.read_text())["reason"])
    return "\n".join([f"its agent was not ready within {trial.seconds} s", *journal("keelson-agent")])


def _switch(old: Files, new: Files, reboots: bool) -> None:
    if reboots:
        write(MUST_REBOOT, "")
    for path in old.keys() - new.keys():
        Path(path).unlink(missing_ok=True)
    for path, text in new.items():
        write(Path(path), text, machine_files.mode(path))
    if old[machine_files.AGENT_UNIT] != new[machine_files.AGENT_UNIT]:
        run("systemctl", "daemon-reload")
