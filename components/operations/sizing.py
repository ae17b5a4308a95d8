"""Resizes a group during a roll, while keeping the changes that the cluster autoscaler makes meanwhile."""

import time

from ..protocol.instances import Instance
from .fleet import STALE_SECONDS, Fleet, GroupState, Size
from .plan import GroupPlan
from .records import RollNotes


class Sizing:
    """Tracks the size that the group would have without the roll.

    Before each change it records in the bucket the range of sizes that the change can cause. A size outside
    that range is the autoscaler's doing, as a run that resumes this one can tell too.
    """

    def __init__(self, fleet: Fleet, notes: RollNotes, name: str, group: GroupPlan) -> None:
        self._fleet, self._notes, self.name, self.group = fleet, notes, name, group
        self._doubted: dict[int, float] = {}  # until when a read of each former size may be a stale one
        if (noted := notes.groups.get(name, {})).get("low") != noted.get("high"):
            self._expect(noted["low"], noted["high"])

    @property
    def size(self) -> int:
        """The size that the group must have when the roll ends."""
        return int(min(max(self._notes.groups[self.name]["size"], self.group.min_size), self.group.max_size))

    def observe(self) -> GroupState:
        """Read the group's state, and take over any change of size that the roll didn't make."""
        while time.monotonic() < self._doubted.get((state := self._fleet.state(self.name)).size.desired, 0):
            time.sleep(1)
        desired = state.size.desired
        noted = self._notes.recall(self.name, size=desired, low=desired, high=desired)
        drift = desired - min(max(desired, noted["low"]), noted["high"])
        self._expect(desired, size=self.size + drift if drift else noted["size"])
        return state

    def change(self, before: int, desired: int) -> None:
        """Set the desired size. The minimum and maximum are the plan's, widened to include it."""
        self._expect(before, desired)
        self._fleet.resize(self.name, self._including(desired))
        self._expect(desired)

    def bound(self, desired: int) -> None:
        size = self._including(desired)
        self._fleet.bound(self.name, size.minimum, size.maximum)

    def terminate(self, machines: list[Instance]) -> None:
        """Terminate the machines. The group shrinks with each until it is down to `size`."""
        now = self.observe()
        # A stale read may lack a young machine, and AWS refuses one that is gone.
        members = sorted(machines, key=lambda machine: machine not in now.machines)
        surplus = min(max(now.size.desired - self.size, 0), len(members))
        self._expect(now.size.desired - surplus, now.size.desired)
        shrunk = sum(self._fleet.terminate(m, shrink=index < surplus) for index, m in enumerate(members))
        self._expect(now.size.desired - shrunk)

    def _including(self, desired: int) -> Size:
        return Size(min(self.group.min_size, desired), desired, max(self.group.max_size, desired))

    def _expect(self, *sizes: int, **more: int) -> None:
        """Note that the group now has one of these sizes. Only a single one is believed at once."""
        noted, low, high = self._notes.groups[self.name], min(sizes), max(sizes)
        former = [*range(noted["low"], noted["high"] + 1), *range(low, high + 1)]
        self._doubted |= dict.fromkeys(former, time.monotonic() + STALE_SECONDS)
        if low == high:
            del self._doubted[low]
        self._notes.note(self.name, low=low, high=high, **more)
