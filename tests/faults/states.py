"""Turns a story into a value that can be compared, and back. Histories with equal values go on alike.

A story always goes on from its value, so what a value leaves out can't matter unseen.
"""

import json
from collections import Counter, defaultdict
from dataclasses import replace
from types import SimpleNamespace

from pulumi_keelson.operations.group_roll import GroupRoll
from pulumi_keelson.operations.observe_control_plane import observe
from pulumi_keelson.plan import in_place, steps
from tests.faults.stories import ADVICE
from tests.operations.simulation import Group, Machine

# The control plane's planner never looks back at these, nor at the second kind once the machine is gone.
FORGOTTEN = (steps.LimitPrefixes, steps.StopEtcd, steps.RemoveMember, steps.EndTrial)
FORGOTTEN_WITH_MACHINE = (steps.Drain, steps.Retire, steps.ProvidePrefixes)


class Numbers:
    """Gives equal things one number, which is quicker to compare than they are."""

    def __init__(self, key=lambda thing: thing):
        self._key, self._numbers, self._by_identity, self.things = key, {}, {}, []

    def of(self, thing):
        if (number := self._by_identity.get(id(thing))) is None:
            number = self._numbers.setdefault(self._key(thing), len(self.things))
            if number == len(self.things):
                self.things.append(thing)
                self._by_identity[id(thing)] = number
        return number


class States:
    def __init__(self, story):
        self.story, self.world = story, story.world
        self._values, self._versions = Numbers(), Numbers(lambda version: version.revision)
        self._documents = Numbers(lambda document: json.dumps(document, sort_keys=True))
        self._steps, self._facts, self._in_sight = Numbers(), {}, None
        self._statuses = Numbers(lambda one: (tuple(one.files.values()), one.first_software, one.undone))
        self._rolls, self._roll_numbers, self._histories = [], {}, {}

    def save(self):
        story, world, etcd, number = self.story, self.world, self.world.etcd, self._values.of
        world.troubles = {t for t in world.troubles if t[0] != "hung" or t[1] in world.machines}
        return (
            number(story.chapter),
            self._save_fleet(world),
            world.stale and (world.stale, self._save_fleet(world.aws.view)),
            number(frozenset(world.bucket.client.objects.items())),
            number(
                (
                    *(frozenset(part.items()) for part in (etcd.voters, etcd.generations, etcd.volumes)),
                    etcd.restored_from,
                )
            ),
            number(
                (
                    frozenset(world.troubles),
                    world.cut_zone,
                    world.has_backup,
                    world.fewest_workers,
                    world.most_workers,
                )
            ),
            story.roll and self._save_roll(),
        )

    def load(self, state):
        story, world, etcd, values = self.story, self.world, self.world.etcd, self._values.things
        chapter, fleet, stale, objects, members, troubles, roll = state
        story.chapter = values[chapter]
        self._load_fleet(world, fleet)
        world.stale, world.aws.view = None, world
        if stale:
            world.stale, world.aws.view = stale[0], self._load_fleet(SimpleNamespace(), stale[1])
        world.bucket.client.objects = dict(values[objects])
        *parts, etcd.restored_from = values[members]
        etcd.voters, etcd.generations, etcd.volumes = map(dict, parts)
        lasting, world.cut_zone, world.has_backup, world.fewest_workers, world.most_workers = values[troubles]
        world.troubles, world.pending, world.is_excused, world.has_looked = set(lasting), set(), False, True
        world.reserved_ids = {*world.machines, *world.aws.view.machines, *story.chapter.named}
        world.schedule = []
        world.launches, world.moment, story.roll = [], 0, None
        story.new_operator()
        if roll:
            self._load_roll(roll)
        # All that a roll of the control plane can observe. A stale view changes by being looked at.
        can_recall = roll and not (stale or story.roll.plan.files)  # with files, a look is also remembered
        self._in_sight = can_recall and (fleet, objects, members, troubles, roll[0], roll[4])

    def observe(self, *arguments, **options):
        """Stand in for the control plane's `observe`, and run that once for each state of the cluster."""
        in_sight, self._in_sight = self._in_sight, None
        if not in_sight:
            return observe(*arguments, **options)
        if in_sight not in self._facts:
            self._facts[in_sight] = observe(*arguments, **options)
        return self._facts[in_sight]

    def _save_fleet(self, fleet):
        number, version, document = self._values.of, self._versions.of, self._documents.of
        groups = tuple(
            (name, number(g.size), tuple(map(version, g.versions)), g.pinned, document(g.policy), g.prefixes)
            for name, g in sorted(fleet.groups.items())
        )
        machines = tuple(
            (
                number(m.instance),
                version(m.version),
                m.phase,
                frozenset(m.runs),
                document(m.node),
                m.lifecycle,
                m.problem,
                number(m.memory),
            )
            for m in sorted(fleet.machines.values(), key=lambda machine: machine.instance.group)
        )
        return number(groups), number(machines)

    def _load_fleet(self, fleet, saved):
        values, versions, documents = self._values.things, self._versions.things, self._documents.things
        fleet.groups = {
            name: Group(
                values[size], [versions[one] for one in numbers], pinned, {}, documents[policy], prefixes
            )
            for name, size, numbers, pinned, policy, prefixes in values[saved[0]]
        }
        fleet.machines = {
            values[instance].id: Machine(
                values[instance],
                versions[version],
                phase,
                set(runs),
                documents[node],
                None,
                lifecycle,
                0,
                problem,
                None,
                values[memory],
            )
            for instance, version, phase, runs, node, lifecycle, problem, memory in values[saved[1]]
        }
        return fleet

    def _save_roll(self):
        story, roll, number = self.story, self.story.roll, self._values.of
        if not hasattr(roll, "number"):  # rolls with one plan and one goal differ only in what is saved here
            key = repr(
                (roll.plan.groups, roll.plan.replace, roll.goal, getattr(roll, "_has_completed", None))
            )
            roll.number = self._roll_numbers.setdefault(key, len(self._rolls))
            self._rolls += [(roll, story.planned)] * (roll.number == len(self._rolls))
        history, is_group = roll._history, isinstance(roll, GroupRoll)
        prefixes = frozenset(
            (name, frozenset(held.items())) for name, held in roll.fleet._prefixes.items() if held
        )
        return (
            roll.number,
            number(history.steps) if is_group else self._save_steps(roll),
            (
                history.has_failed,
                history.backup_failure and "the backup failed",
                roll._errors,
                roll._waiting.waited,
            ),
            roll._failure
            and " ".join(["failed.", *(advice for advice in ADVICE if advice in roll._failure)]),
            json.dumps(roll._notes.groups, sort_keys=True),
            number(prefixes),
            is_group and number(self._save_group_roll(roll)),
            self._save_standings(roll.monitor.standings) if roll.plan.files else None,
        )

    def _save_standings(self, standings):
        present = [key for key in standings._lasting if key in self.world.machines]
        return self._values.of(
            (
                frozenset((key, self._statuses.of(standings._lasting[key])) for key in present),
                frozenset((group, frozenset(digests)) for group, digests in standings._sources.items()),
            )
        )

    def _load_standings(self, standings, saved):
        lasting, sources = self._values.things[saved]
        standings._lasting = {key: self._statuses.things[status] for key, status in lasting}
        standings._sources, standings._defaults = {group: set(digests) for group, digests in sources}, {}

    def _save_group_roll(self, roll):
        now, watch = self.world.clock.now, roll._watch
        return (
            frozenset((size, until - now) for size, until in roll._sizing._doubted.items() if until > now),
            frozenset(watch._drains.items()),
            watch._all_checked_at,
            *map(frozenset, (watch._sound, roll.fleet._ended, roll.monitor._booted, self.world.reserved_ids)),
        )

    def _load_roll(self, saved):
        number, taken, counts, failure, notes, prefixes, of_group, standings = saved
        has_failed, backup_failure, errors, waited = counts
        values, connection, now = self._values.things, self.world.connection, self.world.clock.now
        roll, self.story.planned = self._rolls[number]
        self.story.roll = roll
        roll._history = steps.History(values[taken], 0, has_failed, backup_failure)
        roll._errors, roll._failure, roll._waiting._started = errors, failure, now - waited
        roll._notes.groups, roll._notes._bucket, roll.fleet = (
            json.loads(notes),
            connection.bucket,
            connection.fleet,
        )
        roll.fleet._prefixes = defaultdict(dict, {name: dict(held) for name, held in values[prefixes]})
        if standings is not None:
            self._load_standings(roll.monitor.standings, standings)
        if of_group is not False:
            roll._replicas._until = 0
            doubted, drains, roll._watch._all_checked_at, *sets = values[of_group]
            roll._sizing._doubted = {size: now + left for size, left in doubted}
            roll._sizing._fleet, roll._watch._drains = roll.fleet, Counter(dict(drains))
            roll._watch._sound, roll.fleet._ended, roll.monitor._booted, self.world.reserved_ids = map(
                set, sets
            )

    def _save_steps(self, roll):
        world, taken = self.world, roll._history.steps
        known = frozenset((*world.machines, *world.aws.view.machines, *self.story.chapter.named))
        up = [m.instance for m in world.machines.values() if m.phase == "ready"]
        finished = frozenset(m.group for m in up if roll.plan.is_current(m)).difference(roll._notes.groups)
        if (key := (tuple(map(self._steps.of, taken)), known, finished)) not in self._histories:
            kept = (self._steps.things[self._steps.of(step)] for step in _essentials(taken, known, finished))
            self._histories[key] = self._values.of(tuple(kept))
        return self._histories[key]


def _essentials(taken, known, finished):
    """Return the steps that can still matter, by group. All machines of a group that are gone have one id.

    A group that has finished forgets its tries, so it has them all again if a fault undoes it.
    """
    kept = []
    for step in taken:
        machine, group = getattr(step, "machine", None), _subject(step)[0]
        is_gone = machine is not None and machine.id not in known
        if isinstance(step, FORGOTTEN) or (is_gone and isinstance(step, FORGOTTEN_WITH_MACHINE)):
            continue
        if group in finished and (is_gone or isinstance(step, steps.BeginTrial | steps.AwaitLaunch)):
            continue
        if isinstance(step, in_place.InPlaceStep) and step.machines[0].id not in known:
            step = replace(step, machines=(replace(step.machines[0], id="", address="", revision=""),))
        if isinstance(step, steps.Pin):
            kept = [one for one in kept if not (isinstance(one, steps.Pin) and one.group == group)]
        kept.append(
            replace(step, machine=replace(machine, id="", address="", revision="")) if is_gone else step
        )
    return tuple(sorted(kept, key=_subject))


def _subject(step):
    group = step.machine.group if isinstance(step, steps.MachineStep) else getattr(step, "group", "")
    is_ordered = (
        isinstance(step, steps.StopApi | steps.Restart),
        isinstance(step, steps.BeginTrial | steps.Terminate),
    )
    return group, is_ordered, "" if any(is_ordered) else repr(step)
