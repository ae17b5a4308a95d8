"""Runs a story with every choice of faults at every step, or with faults at random moments."""

import re
from contextlib import suppress
from itertools import combinations
from random import Random
from unittest.mock import patch

from pulumi_keelson.operations import control_plane_roll
from pulumi_keelson.operations.errors import OPERATIONAL_ERRORS
from tests.faults.faults import OF_CALLS
from tests.faults.restore_stories import Restore
from tests.faults.states import States

MOST_STEPS = 300


class Violation(Exception):
    pass


class Exploration:
    """A search of all histories. One that reaches a state already searched is known to go on as that did.

    A fault of the cluster strikes between any two rounds, and a fault of a call at any change within one. A
    restore is a single step, so there both kinds strike at any change.
    """

    def __init__(self, clock, operation, given=()):
        self.story = operation.story(clock, operation)
        self.story.world.counts_ticks = False
        for name in given:
            operation.faults[name](self.story.world)
        self.states, self.trail = getattr(self.story, "states", States)(self.story), []
        self.first, self.between, self.within = self.states.save(), operation.faults, OF_CALLS
        if isinstance(self.story, Restore):
            self.between, self.within = {}, OF_CALLS | operation.faults
        self._counts, self._unhindered = {}, {}

    @property
    def searched(self):
        return len(self._unhindered)

    def histories(self, faults):
        """Return how many histories have up to so many faults. A Violation tells one with the fewest."""
        try:
            with patch.object(control_plane_roll, "observe", self.states.observe):
                return [self._search(self.first, most) for most in range(faults + 1)][-1]
        except (AssertionError, *OPERATIONAL_ERRORS) as broken:
            raise Violation("\n".join([*map(self._tell, self.trail), f"=> {broken!r}"])) from broken

    def _tell(self, move):
        """Play one move of the trail again, and describe it."""
        if isinstance(move, str):
            return f"FAULT: {move}"
        state, choice, schedule = move
        self.states.load(state)
        roll, chapter, decisions = self.story.roll, self.story.chapter, []
        if roll:
            decide = roll._decide
            roll._decide = lambda history: decisions.append(decide(history)) or decisions[-1]
        with suppress(AssertionError, *OPERATIONAL_ERRORS):
            self._step(state, choice, schedule)
        if roll:
            del roll._decide
        faults = "".join(f"FAULT: {fault}, at change {when} of:\n" for when, fault in schedule)
        told = str(decisions[0][1] if decisions else chapter)
        return f"{faults}  " + re.sub(r"Instance\(id='(.*?)'.*?\)", r"\1", told)

    def _step(self, state, choice=0, schedule=()):
        self.states.load(state)
        self.story.world.schedule = [(when, self.within[fault]) for when, fault in schedule]
        self.story.step(choice)
        return self.states.save()

    def _search(self, state, faults):
        if (state, faults) not in self._counts:
            self._counts[state, faults] = 0
            assert len(self.trail) < MOST_STEPS, "the operation never ends"
            self._counts[state, faults] = self._count(state, faults)
        assert self._counts[state, faults], "the operation goes round in circles"
        return self._counts[state, faults]

    def _count(self, state, faults):
        successors, changes, is_open = self._unhindered.get(state) or self._step_unhindered(state)
        total = 0 if successors else 1
        for choice, after in enumerate(successors):
            self.trail.append((state, choice, ()))
            total += self._search(after, faults)
            self.trail.pop()
        if faults and is_open:
            total += self._strike_within(state, [], changes, faults)
            for name, fault in self.between.items():
                self.states.load(state)
                fault(self.story.world)
                if (after := self.states.save()) != state:
                    self.trail.append(name)
                    total += self._search(after, faults - 1)
                    self.trail.pop()
        return total

    def _step_unhindered(self, state):
        story, successors = self.story, []
        self.states.load(state)
        is_open, choices = story.is_open_to_faults, story.choices
        for choice in range(choices):
            self.trail.append((state, choice, ()))
            if choice:
                self.states.load(state)
            story.step(choice)
            successors.append(self.states.save())
            self.trail.pop()
        self._unhindered[state] = (successors, story.world.moment, is_open)
        return self._unhindered[state]

    def _strike_within(self, state, earlier, changes, faults):
        total = 0
        first = earlier[-1][0] + (earlier[-1][1] in OF_CALLS) if earlier else 1
        for moment in range(first, changes + 1):
            for name in self.within:
                schedule = [*earlier, (moment, name)]
                self.trail.append((state, 0, schedule))
                after, later = self._step(state, 0, schedule), self.story.world.moment
                total += self._search(after, faults - 1)
                self.trail.pop()
                if faults > 1:
                    total += self._strike_within(state, schedule, later, faults - 1)
        return total


def play(clock, operation, schedule):
    """Run one history, whose faults strike at any change or tick. Return how many such moments it had."""
    story = operation.story(clock, operation)
    world, moments = story.world, 0
    world.moment, world.schedule = 0, [(when, _striking(operation, name)) for when, name in sorted(schedule)]
    for _ in range(MOST_STEPS):
        if story.chapter.stage == "over":
            return moments
        was_open = story.is_open_to_faults
        story.step(len(schedule) % story.choices)
        moments = world.moment if was_open else moments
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
    except (AssertionError, *OPERATIONAL_ERRORS) as broken:
        for fewer in combinations(schedule, len(schedule) - 1):
            _check(clock, operation, list(fewer))
        raise Violation(f"{sorted(schedule)}: {broken}") from broken
