"""Runs a story with every choice of faults at every step, or with faults at random moments."""

from itertools import combinations
from random import Random

from tests.faults.faults import OF_CALLS
from tests.faults.states import States
from tests.faults.stories import Restore

MOST_STEPS = 300


class Violation(Exception):
    pass


class Exploration:
    """A search of all histories. One that reaches a state already searched is known to go on as that did.

    A fault of the cluster strikes between any two rounds, and a fault of a call at any change within one. A
    restore is a single step, so there both kinds strike at any change.
    """

    def __init__(self, clock, operation):
        self.story = operation.story(clock, operation)
        self.story.world.counts_ticks = False
        self.states, self.trail = States(self.story), []
        self.first, self.between, self.within = self.states.save(), operation.faults, OF_CALLS
        if isinstance(self.story, Restore):
            self.between, self.within = {}, OF_CALLS | operation.faults
        self._counts, self._unhindered = {}, {}

    @property
    def searched(self):
        return len(self._unhindered)

    def histories(self, faults):
        """Return how many histories have up to so many faults. Raise Violation with the fewest that do harm."""
        try:
            return [self._search(self.first, most) for most in range(faults + 1)][-1]
        except AssertionError as broken:
            told = [f"step {number}: {fault}" for number, faults in self._numbered() for fault in faults]
            raise Violation("\n".join([*told, f"step {self.trail.count(None)}: {broken}"])) from broken

    def _numbered(self):
        return [(self.trail[:index].count(None), entry) for index, entry in enumerate(self.trail) if entry]

    def _search(self, state, faults):
        if (state, faults) not in self._counts:
            self._counts[state, faults] = 0
            assert len(self.trail) < MOST_STEPS, "the operation never ends"
            self._counts[state, faults] = self._count(state, faults)
        assert self._counts[state, faults], "the operation goes round in circles"
        return self._counts[state, faults]

    def _count(self, state, faults):
        self.trail.append(None)
        if state not in self._unhindered:
            self._unhindered[state] = self._step_unhindered(state)
        successors, changes, is_open = self._unhindered[state]
        total = sum(self._search(after, faults) for after in successors) if successors else 1
        self.trail.pop()
        if faults and is_open:
            total += self._strike_within(state, [], changes, faults)
            for name, fault in self.between.items():
                self.states.load(state)
                fault(self.story.world)
                if (after := self.states.save()) != state:
                    self.trail.append([name])
                    total += self._search(after, faults - 1)
                    self.trail.pop()
        return total

    def _step_unhindered(self, state):
        story, successors = self.story, []
        self.states.load(state)
        is_open, choices = story.is_open_to_faults, 0 if story.chapter.stage == "over" else story.choices
        for choice in range(choices):
            if choice:
                self.states.load(state)
            story.step(choice)
            successors.append(self.states.save())
        return successors, story.world.moment, is_open

    def _strike_within(self, state, earlier, changes, faults):
        total, world = 0, self.story.world
        for moment in range(earlier[-1][0] + 1 if earlier else 1, changes + 1):
            for name in self.within:
                schedule = [*earlier, (moment, name)]
                self.trail += [[f"{fault}, at change {when}" for when, fault in schedule], None]
                self.states.load(state)
                world.schedule = [(when, self.within[fault]) for when, fault in schedule]
                self.story.step()
                later, world.schedule = world.moment, []
                total += self._search(self.states.save(), faults - 1)
                del self.trail[-2:]
                if faults > 1:
                    total += self._strike_within(state, schedule, later, faults - 1)
        return total


def play(clock, operation, schedule):
    """Run one history, whose faults strike at any change or tick. Return how many such moments it had."""
    story = operation.story(clock, operation)
    world, moments = story.world, 0
    world.moment, world.schedule = 0, [(when, _striking(operation, name)) for when, name in sorted(schedule)]
    for _ in range(MOST_STEPS):
        moments = world.moment if story.is_open_to_faults else moments
        if story.chapter.stage == "over":
            return moments
        story.step(len(schedule) % story.choices)
    raise AssertionError("the operation never ends")


def _striking(operation, name):
    def strike(world):
        operation.faults[name](world)
        world.is_excused = (
            True  # no check can allow for what happens between a look and the step that follows
        )

    return OF_CALLS.get(name, strike)


def play_at_random(clock, operation, seed, faults, count):
    random, moments = Random(seed), play(clock, operation, [])
    names = [*operation.faults, *OF_CALLS, *["operator killed"] * 2]
    for _ in range(count):
        _check(
            clock, operation, [(random.randint(1, moments), name) for name in random.choices(names, k=faults)]
        )


def _check(clock, operation, schedule):
    try:
        play(clock, operation, schedule)
    except AssertionError as broken:
        for fewer in combinations(schedule, len(schedule) - 1):
            _check(clock, operation, list(fewer))
        raise Violation(f"{sorted(schedule)}: {broken}") from broken
