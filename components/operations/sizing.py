"""Resizes a group during a roll, while keeping the changes that the cluster autoscaler makes meanwhile."""

from ..protocol.instances import Instance
from .fleet import Fleet, GroupState, Size
from .plan import GroupPlan
from .records import RollNotes


class Sizing:
    """Tracks the size that the group would have without the roll.

    Before each change it records in the bucket the range of sizes that the change can cause. A size outside
    that range is the autoscaler's doing, as a run that resumes this one can tell too.
    """

    def __init__(self, fleet: Fleet, notes: RollNotes, name: str, group: GroupPlan) -> None:
        self._fleet, self._notes, self._name, self._group = fleet, notes, name, group
        desired = fleet.state(name).size.desired
        notes.recall(name, size=desired, low=desired, high=desired)

    @property
    def size(self) -> int:
        """The size that the group must have when the roll ends."""
        return min(max(self._notes.groups[self._name]["size"], self._group.min_size), self._group.max_size)

    def observe(self) -> GroupState:
        """Read the group's state, and take over any change of size that the roll didn't make."""
        state, noted = self._fleet.state(self._name), self._notes.groups[self._name]
        desired = state.size.desired
        drift = desired - min(max(desired, noted["low"]), noted["high"])
        size = self.size + drift if drift else noted["size"]
        self._notes.note(self._name, size=size, low=desired, high=desired)
        return state

    def change(self, now: Size, desired: int) -> None:
        """Set the desired size. The minimum and maximum are the plan's, widened to include it."""
        wanted = Size(min(self._group.min_size, desired), desired, max(self._group.max_size, desired))
        if desired != now.desired:
            self._expect(now.desired, desired)
            self._fleet.resize(self._name, wanted)
            self._expect(desired)
        elif wanted != now:
            self._fleet.bound(self._name, wanted.minimum, wanted.maximum)

    def terminate(self, machines: list[Instance]) -> None:
        """Terminate the machines. The group shrinks with each until it is down to `size`."""
        now = self.observe()
        members = [machine for machine in machines if machine in now.machines]
        surplus = min(max(now.size.desired - self.size, 0), len(members))
        self._expect(now.size.desired - surplus, now.size.desired)
        shrunk = sum(self._fleet.terminate(m, shrink=index < surplus) for index, m in enumerate(members))
        self._expect(now.size.desired - shrunk)

    def _expect(self, *sizes: int) -> None:
        self._notes.note(self._name, low=min(sizes), high=max(sizes))
