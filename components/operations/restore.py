"""Restores the main etcd cluster from a backup, and resumes or undoes a restore that did not end.

A restore takes effect when the first member has started from the backup. Until then it can be undone.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from ..plan.quorum import Survey
from ..plan.restore import Generations, record_for_restore, record_for_undo
from ..protocol import layout, requests
from ..protocol.etcd import FoundingRecord, held_generations, member_names, read_record, swap_record
from ..protocol.instances import Instance
from ..protocol.status import Phase
from ..protocol.version import UNREPORTED_VERSION
from . import backups, records
from .access import Stored
from .batches import in_parallel
from .connection import ClusterConnection
from .errors import OPERATIONAL_ERRORS, OperationFailed
from .waiting import Pending, list_briefly, wait_until

STOP_SECONDS = 400  # a step of its boot may have to end first
WAYS_OUT = "Run `keelson etcd restore` to go on with it, or `keelson etcd restore --undo` to give it up."


class Note(Stored):
    """What a restore keeps in the bucket until it ends, for a run that resumes it."""

    backup: str
    generation: str
    newest_backup: str  # when it began
    safety_backup: str | None  # of the data that it replaces
    silent: list[str]  # machines that could not be stopped, and may still run the old cluster


def default_backup(connection: ClusterConnection) -> backups.Backup:
    """Return the backup that a restore which has not ended chose, or else the newest."""
    note, (now, _), newest = _note(connection), _generations(connection), backups.find(connection, None)
    if now.restore_under_way:
        return backups.find(connection, now.restore_under_way.snapshot)
    if note is None or (now.has_founded(note.generation) and newest.name != note.newest_backup):
        return newest  # the second: that restore took effect, and the cluster has moved on since
    return backups.find(connection, note.backup)


def refuse_during_restore(connection: ClusterConnection) -> None:
    """Raise OperationFailed if a restore has begun and not taken effect. A roll would undo half of it."""
    note, (now, _) = _note(connection), _generations(connection)
    if under_way := now.restore_under_way:
        # If it can't be undone, a roll may be the only way to mend the machine that it waits for.
        must_wait = record_for_undo(under_way) is not None and not _has_first_agents(connection)
    else:
        must_wait = note is not None and not now.has_founded(note.generation)
    if must_wait:
        raise OperationFailed(f"A restore of etcd has not ended. {WAYS_OUT}")


def restore(
    connection: ClusterConnection,
    name: str,
    seconds: float,
    *,
    backs_up: bool = True,
    checks_keys: bool = True,
) -> None:
    """Stop the control plane, start a new etcd cluster from the backup on one member, and let the rest join.

    Events are not backed up, so their cluster begins again empty.
    """
    with connection.lease.hold("`keelson etcd restore`"):
        note, survey = _note(connection), connection.survey()
        has_taken_effect = (
            note and note.backup == name and _generations(connection)[0].has_founded(note.generation)
        )
        if note and has_taken_effect and survey.etcd("main").healthy:
            connection.say(f"{name} is restored already, and only the last steps are left")
            statuses = {machine: connection.agents.status(machine) for machine in survey.answers}
            halted = [m for m, status in statuses.items() if status and status.phase == Phase.HALTED]
        else:
            backups.check(connection, backups.find(connection, name), with_keys=checks_keys)
            note, halted = _order_restore(connection, name, note, backs_up=backs_up)
        with _naming_the_ways_out():
            replaced = {machine for machine in connection.control_plane() if machine.id in note.silent}
            _start_again(connection, halted, replaced, seconds)
            if not _generations(connection)[0].has_founded(note.generation):
                raise OperationFailed(
                    "etcd is back with the data that it had: its record lost the order to restore."
                )
            if any(map(connection.bucket.read, (layout.TRUST, records.RECOVERY))):
                forget_retired_keys(connection, connection.control_plane())
        connection.bucket.delete(records.RESTORE)


def forget_retired_keys(connection: ClusterConnection, machines: list[Instance]) -> None:
    """Have a master take out of restored objects the CAs and tokens of keys that the cluster lacks."""
    if not (masters := [machine for machine in machines if machine.role == "master"]):
        raise OperationFailed("No master is up to take retired keys out of the restored objects.")
    if reissued := connection.agents.ask(
        masters[0], requests.ForgetRetiredKeys(is_restored=True), STOP_SECONDS
    ):
        connection.say(f"These Secrets get new tokens: {list_briefly(reissued, 20)}")


def undo(connection: ClusterConnection, seconds: float) -> None:
    """Give up a restore that has not taken effect, and start the control plane on the data that it had."""
    with connection.lease.hold("`keelson etcd restore --undo`"):
        note, (now, version) = _note(connection), _generations(connection)
        instead = f"`keelson etcd restore {(note and note.safety_backup) or 'NAME'}`"
        if under_way := now.restore_under_way:
            record = record_for_undo(under_way)
            if record is None or _has_first_agents(connection):
                cause = (
                    "it is not known which data it replaces" if record is None else "the agents are too old"
                )
                raise OperationFailed(f"This restore can't be undone: {cause}. Finish it, or run {instead}.")
            if not swap_record(connection.bucket, "main", record, version):
                raise OperationFailed(f"The restore has just taken effect. To go back, run {instead}.")
        elif note is None:
            raise OperationFailed(f"No restore is under way. To go back from one that ended, run {instead}.")
        elif now.has_founded(note.generation):
            raise OperationFailed(f"The restore has taken effect. To go back, run {instead}.")
        reachable = list(connection.survey().answers)
        _ask_all(connection, reachable, requests.Restart())
        connection.bucket.delete(records.RESTORE)
        if note and note.safety_backup:  # or else the cluster may have had no quorum to come back to
            _wait_for_boot(connection, {machine.group for machine in reachable}, set(), seconds)


def _order_restore(
    connection: ClusterConnection, name: str, earlier: Note | None, *, backs_up: bool
) -> tuple[Note, list[Instance]]:
    """Stop the control plane, and write the records that order the restore. Return the stopped machines."""
    survey = connection.survey()
    reachable = list(survey.answers)
    founders = {cluster: _founder(connection, cluster, survey) for cluster in layout.ETCD_CLIENT_PORTS}
    if not (founder := founders["main"]):
        raise OperationFailed("No host of etcd main answers, and nothing was changed. See `keelson status`.")
    note = Note(
        backup=name,
        generation=secrets.token_hex(8),
        newest_backup=backups.find(connection, None).name,
        safety_backup=earlier.safety_backup if earlier else None,
        silent=[],
    )
    _save(connection, note)  # before there is a newer backup, which a second try would otherwise choose
    if backs_up and survey.etcd("main").healthy:
        safety_backup = _back_up_present_data(connection, survey, earlier)
        note = note.model_copy(update={"safety_backup": safety_backup, "newest_backup": safety_backup})
        _save(connection, note)
    with _naming_the_ways_out():
        # An API server that kept running would go on serving what it has cached.
        connection.say("Stopping the API servers")
        _ask_all(connection, reachable, requests.StopApi())
        connection.say("Stopping etcd")
        _ask_all(connection, reachable, requests.StopEtcd())
        silent = [machine.id for machine in connection.control_plane() if machine not in reachable]
        note = note.model_copy(update={"silent": silent})
        _save(connection, note)
        connection.bucket.delete(records.SECRETS)  # the backup may hold them in another form
        if connection.bucket.read(records.SECRETS_KEY):
            connection.bucket.delete(records.SECRETS_KEY)
        if founders["events"]:
            events = FoundingRecord(secrets.token_hex(8), founders["events"], is_founded=False)
            connection.bucket.write(layout.etcd_record("events"), events.to_document())
        now, version = _generations(connection)
        record = record_for_restore(now, note.generation, founder, name)
        if not swap_record(connection.bucket, "main", record, version):
            raise OperationFailed("A member changed the record of etcd main meanwhile.")
    connection.say(f"Restoring {name} on {founder}")
    return note, reachable


def _back_up_present_data(connection: ClusterConnection, survey: Survey, earlier: Note | None) -> str:
    try:
        name = backups.back_up(connection, survey, prune=False)
    except OperationFailed as failure:
        if earlier:
            _save(connection, earlier)
        else:
            connection.bucket.delete(records.RESTORE)
        advice = "Nothing was stopped. To restore without a backup of the present data, pass --no-backup."
        raise OperationFailed(f"{failure}\n{advice}") from None
    connection.say(f"The current data is backed up as {name}")
    return name


def _start_again(
    connection: ClusterConnection, halted: list[Instance], replaced: set[Instance], seconds: float
) -> None:
    groups = {machine.group for machine in connection.control_plane()}
    for machine in replaced:
        connection.say(f"{machine}: replacing it, since it may still run the old cluster")
        connection.fleet.terminate(machine)
    _ask_all(connection, halted, requests.Restart())
    _wait_for_boot(connection, groups, replaced, seconds)


def _ask_all(
    connection: ClusterConnection, machines: list[Instance], request: requests.Request[None]
) -> None:
    in_parallel(lambda machine: connection.agents.ask(machine, request, STOP_SECONDS), machines)


def _wait_for_boot(
    connection: ClusterConnection, groups: set[str], replaced: set[Instance], seconds: float
) -> None:
    def probe() -> dict[str, Pending]:
        machines = [m for m in connection.control_plane() if m.group in groups and m not in replaced]
        absent = {group: Pending("launching") for group in groups - {machine.group for machine in machines}}
        return absent | connection.booting(machines)

    wait_until("the control plane to come back", probe, seconds, connection.say)


@contextmanager
def _naming_the_ways_out() -> Iterator[None]:
    try:
        yield
    except OPERATIONAL_ERRORS as failure:
        raise OperationFailed(f"{failure}\nThe restore has not ended. {WAYS_OUT}") from None


def _founder(connection: ClusterConnection, cluster: str, survey: Survey) -> str | None:
    """Choose a machine that runs a member. In the middle of a change, not each one with a volume does."""
    members = member_names(connection.bucket, cluster)
    hosts = {machine.group for machine, answer in survey.answers.items() if cluster in answer.etcd}
    answering = [name for name in members if name in hosts]
    return next(iter(answering if cluster == "main" else answering + members), None)


def _has_first_agents(connection: ClusterConnection) -> bool:
    """True if an agent is of version 1, which moves its data as soon as it reads of a restore."""
    statuses = map(connection.agents.status, connection.control_plane())
    return any(status and status.protocol == UNREPORTED_VERSION for status in statuses)


def _generations(connection: ClusterConnection) -> tuple[Generations, str | None]:
    """Return what the bucket says of etcd main's data, and the version of its record."""
    bucket = connection.bucket
    record, version = read_record(bucket, "main")
    return Generations(record, set(filter(None, held_generations(bucket).values()))), version


def _note(connection: ClusterConnection) -> Note | None:
    document = connection.bucket.read(records.RESTORE)
    return Note.model_validate(document) if document else None


def _save(connection: ClusterConnection, note: Note) -> None:
    connection.bucket.write(records.RESTORE, note.model_dump(by_alias=True))
