"""Runs termination lifecycle hooks, which hold an instance in Terminating:Wait. moto only stores them."""

import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from moto.core.exceptions import ServiceException

TERMINATING = "autoscaling:EC2_INSTANCE_TERMINATING"
_LONGEST_WAIT_SECONDS = 48 * 3600


@dataclass
class Action:
    """A lifecycle action: one hook that is delaying the termination of one instance."""

    hook: dict[str, Any]
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    last_heartbeat: datetime = field(default_factory=lambda: datetime.now(UTC))
    token: str = field(default_factory=lambda: str(uuid.uuid4()))

    @property
    def deadline(self) -> datetime:
        return min(
            self.last_heartbeat + timedelta(seconds=self.hook["HeartbeatTimeout"]),
            self.started + timedelta(seconds=self.hook["GlobalTimeout"]),
        )


def define(group: Any, wanted: dict[str, Any]) -> dict[str, Any]:
    """Validate a hook and return it as AWS describes it. An update keeps the fields that it leaves out."""
    hook = {"HeartbeatTimeout": 3600, "DefaultResult": "ABANDON"}
    hook |= group.history.hooks.get(wanted["LifecycleHookName"], {}) | wanted
    if hook.get("LifecycleTransition") == "autoscaling:EC2_INSTANCE_LAUNCHING":
        raise ServiceException("NotEmulated", "The sandbox has termination hooks only.")
    if hook.get("LifecycleTransition") != TERMINATING:
        raise ServiceException("ValidationError", "A valid LifecycleTransition is required for a new hook.")
    timeout = int(str(hook["HeartbeatTimeout"]))
    if not 30 <= timeout <= 7200:
        raise ServiceException("ValidationError", "HeartbeatTimeout must be from 30 to 7200 seconds.")
    check_result(hook["DefaultResult"])
    longest = min(100 * timeout, _LONGEST_WAIT_SECONDS)
    return hook | {"AutoScalingGroupName": group.name, "GlobalTimeout": longest}


def check_result(result: object) -> None:
    if result not in ("CONTINUE", "ABANDON"):
        raise ServiceException("ValidationError", f"The result '{result}' must be CONTINUE or ABANDON.")


def hold(group: Any, member: Any) -> None:
    """Terminate the instance or, if its group has hooks, make it wait for them."""
    member.instance.target_lifecycle_state = "Terminated"
    member.actions = {name: Action(hook) for name, hook in group.history.hooks.items()}
    if not member.actions:
        member.instance.terminate()


def complete(member: Any, name: str, result: str) -> None:
    """Finish one hook's wait. The instance terminates after the last hook, or at once on ABANDON."""
    del member.actions[name]
    if result == "ABANDON":
        member.actions.clear()
    if not member.actions:
        member.instance.terminate()


def expire(member: Any, now: datetime) -> None:
    for name, action in list(member.actions.items()):
        if name in member.actions and now >= action.deadline:
            complete(member, name, action.hook["DefaultResult"])
