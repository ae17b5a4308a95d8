"""The loop that every roll runs: observe, have a planner decide, act, and observe again."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from typing import Generic, TypeVar

from ..plan import steps
from .changing import Changer
from .errors import OPERATIONAL_ERRORS, OperationFailed, Overdue
from .monitor import ClusterMonitor
from .progress import Progress
from .waiting import Waiting

MOST_ERRORS = 3  # since the roll last advanced

F = TypeVar("F")


class RolledBack(OperationFailed):
    """The roll has failed, and has made safe what it could."""


class Rounds(ABC, Generic[F]):
    """A roll whose facts have the type F. After a failure, its planner rolls back before the roll ends."""

    advice: str  # the last line of a failure's report
    advances: tuple[type[steps.Step], ...]  # each of these steps begins the wait's deadline anew

    def __init__(self, monitor: ClusterMonitor) -> None:
        self.monitor = monitor
        self.connection, self.plan, self.fleet = monitor.connection, monitor.plan, monitor.connection.fleet
        self._history = steps.History()
        self._waiting = Waiting(self.connection.say)
        self._errors = 0
        self._failure: str | None = None
        self._changer, self._progress = Changer(monitor), Progress()

    @abstractmethod
    def _decide(self, history: steps.History) -> tuple[F, steps.Decision]:
        """Observe, and return the facts and what the planner makes of them."""

    @abstractmethod
    def _wait(self, wait: steps.Wait, facts: F) -> None:
        """Wait until it is time to observe again. Raise Overdue if the time is up."""

    @abstractmethod
    def _act(self, step: steps.Step, facts: F) -> bool:
        """Carry out one step. Return False if it failed in a way that the planner has an answer to."""

    def run_rounds(self) -> F:
        try:
            while (facts := self.run_round()) is None:
                pass
        except OperationFailed:
            self._changer.release_all(self._history)
            raise
        return facts

    def make_safe(self) -> None:
        """Do only what a failed roll does before it stops. An interrupted one may have left that undone."""
        self._fail("Updates are paused, and an earlier roll was interrupted.")
        with suppress(RolledBack):
            self.run_rounds()

    def run_round(self) -> F | None:
        """Observe, plan and act once. Return the facts if the goal is reached."""
        try:
            facts, decision = self._decide(replace(self._history, waited=self._waiting.waited))
            if isinstance(decision, steps.Done):
                return facts
            if isinstance(decision, steps.Wait):
                self._wait(decision, facts)
            elif isinstance(decision, list):
                self._take(decision, facts)
            if not isinstance(decision, steps.Stop):
                if self._waiting.waited > 3 * self.plan.boot_seconds:  # facts that keep changing back
                    raise Overdue(f"No machine has come up or gone for {self._waiting.waited:.0f} s.")
                return None
        except OPERATIONAL_ERRORS as error:
            # A call may have worked and lost its reply, so the next look tells more than its error.
            self.connection.say(str(error))
            self._errors += 1
            if self._errors >= MOST_ERRORS:
                self._fail(str(error))
            self._waiting.pause()
            return None
        except Overdue as failure:
            self._fail(str(failure))
            return None
        raise RolledBack("\n".join([str(self._failure), *decision.outcomes, self.advice]))

    def _take(self, planned: list[steps.Step], facts: F) -> None:
        for step in planned:
            before = self._waiting.waited
            try:
                if self._act(step, facts):
                    self._history = self._history.after(step)
            except OPERATIONAL_ERRORS:
                self._history = self._history.after_error_in(step)
                raise
            self._waiting.leave_out(self._waiting.waited - before)  # a drain or a backup has its own deadline
            if isinstance(step, self.advances):
                self._waiting.restart()
                self._errors = 0

    def _fail(self, failure: str) -> None:
        """Turn to rolling back. If that is what has failed, end the roll."""
        if self._failure:
            raise OperationFailed(
                f"{self._failure}\nIt could not be rolled back either: {failure}\n{self.advice}"
            )
        self._failure, self._errors, self._history = failure, 0, replace(self._history, has_failed=True)
        self._waiting.restart()
