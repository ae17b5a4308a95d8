"""One emulated AWS account: its APIs, and the view of it that the machines are built from."""

import threading
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from ..errors import SandboxError
from ..world import TargetHealth, World
from . import backends, ecr, guard_duty, instances, inventory, scaling, snapshot, target_groups
from .credentials import Keyring
from .gateway import Gateway
from .harsh import Harsh
from .identity import OPERATOR_CREDENTIALS

__all__ = ["OPERATOR_CREDENTIALS", "Account"]

SPOT_NOTICE = timedelta(minutes=2)

# moto's state belongs to the process, and is not safe to share between threads.
_lock = threading.Lock()


class Account:
    """The emulated account. It is thread-safe. moto's state is global, so a new Account empties the last."""

    def __init__(
        self,
        console_output: Callable[[str], str],
        host_shortage: Callable[[int], str | None] | None = None,
        harsh: Harsh | None = None,
    ) -> None:
        """`host_shortage` says why the host can't run a given number of machines, or None if it can."""

        def read_console(instance_id: str) -> str:
            # The callback may wait for a thread that is waiting for this account.
            _lock.release()
            try:
                return console_output(instance_id)
            finally:
                _lock.acquire()

        self._ledger = backends.Ledger(read_console, host_shortage)
        with _lock:
            backends.reset(self._ledger)
        self._keyring, self._harsh = Keyring(), harsh
        self.app = Gateway(self._ledger, self._keyring, _lock, harsh)

    def tick(self, now: datetime | None = None) -> None:
        """Let auto-scaling groups launch and terminate, then finish off instances that were shutting down.

        In that order, a replacement is first tried while the old machine holds its interface, as on AWS.
        """
        now = now or datetime.now(UTC)
        with _lock:
            leaving = [instance for instance in _instances() if instance.state == "shutting-down"]
            if self._harsh:
                leaving = list(filter(self._harsh.has_shut_down, leaving))
            for instance in _instances():
                if instance.interrupted_at and now >= instance.interrupted_at:
                    instance.terminate()
            for autoscaling in backends.in_use("autoscaling"):
                for group in autoscaling.autoscaling_groups.values():
                    scaling.act(group, now)
            for instance in leaving:
                instance.finish_terminating()
                target_groups.deregister_everywhere(instance.id)

    def world(self) -> World:
        with _lock:
            return snapshot.take(self._ledger)

    def set_target_health(self, health: TargetHealth) -> None:
        """Store the results of the load balancers' health checks, for DescribeTargetHealth to report."""
        with _lock:
            self._ledger.target_health = health

    def instance_credentials(self, instance_id: str) -> dict[str, str]:
        """Return the credentials of the instance's role, as the metadata service serves them."""
        with _lock:
            instance = _running(instance_id)
            if instance.role is None:
                raise SandboxError(f"{instance_id} has no instance profile with a role in it.")
            return self._keyring.session(instance, instance.role).document()

    def terminate(self, instance_id: str) -> None:
        """Start to terminate an instance, unless it is terminating already."""
        with _lock:
            _find(instance_id).terminate()

    def reboot(self, instance_id: str) -> None:
        with _lock:
            _running(instance_id).reboot()

    def interrupt(self, instance_id: str) -> None:
        """Give a spot instance its two-minute notice. A second notice doesn't delay the end."""
        with _lock:
            instance = _running(instance_id)
            if instance.lifecycle != "spot":
                raise SandboxError(
                    f"{instance_id} is an on-demand instance, and AWS interrupts only spot instances. "
                    "`fault kill` ends any instance."
                )
            instance.interrupted_at = instance.interrupted_at or datetime.now(UTC) + SPOT_NOTICE

    def authorize_pull(self, host: str, path: str, authorization: str) -> None:
        """Raise a `Refusal` unless ECR would answer this request to one of its registries."""
        with _lock:
            ecr.authorize_pull(self._ledger, host, path, authorization)

    def made_up(self) -> list[str]:
        with _lock:
            return list(self._ledger.made_up.values())

    def refused_launches(self) -> list[str]:
        """List the launches that were refused for lack of room since the last one that succeeded."""
        with _lock:
            return [f"{kind}: {why}" for kind, why in self._ledger.refused_launches.items()]

    def set_new(self, is_new: bool) -> None:
        """Give the account a new one's quotas and free plan, or ample quotas and a paid plan."""
        with _lock:
            self._ledger.is_new = self._ledger.is_on_free_plan = is_new
            self._ledger.quotas.clear()

    def hold_operator_to(self, policy: object) -> None:
        """Refuse the operator whatever this IAM policy doesn't allow. With None, refuse nothing."""
        with _lock:
            self._ledger.operator_policy = policy

    def operator_trace(self) -> dict[str, list[str]]:
        """List the actions that the operator has needed while it had a policy, and those that were denied."""
        with _lock:
            ledger = self._ledger
            return {
                "operator_actions": sorted(ledger.operator_actions),
                "denied": list(ledger.operator_denials),
            }

    def set_impaired(self, zone: str, is_impaired: bool) -> None:
        with _lock:
            (self._ledger.impaired_zones.add if is_impaired else self._ledger.impaired_zones.discard)(zone)

    def ignore_prefixes(self) -> None:
        """Have auto-scaling groups launch without their templates' prefixes, as AWS's might."""
        with _lock:
            self._ledger.groups_ignore_prefixes = True

    def add_guard_duty(self) -> None:
        with _lock:
            for ec2 in backends.in_use("ec2"):
                guard_duty.watch(ec2)

    def hardships(self) -> list[str]:
        """Count what a harsh account has dealt out so far."""
        with _lock:
            return (
                [f"{count} {kind}" for kind, count in sorted(self._harsh.dealt.items())]
                if self._harsh
                else []
            )

    def inventory(self) -> dict[str, list[str]]:
        with _lock:
            return inventory.take(self._ledger)


def _instances() -> list[Any]:
    return [instance for ec2 in backends.in_use("ec2") for instance in instances.everything(ec2)]


def _find(instance_id: str) -> Any:
    for instance in _instances():
        if instance.id == instance_id:
            return instance
    raise SandboxError(f"There is no instance {instance_id}.")


def _running(instance_id: str) -> Any:
    instance = _find(instance_id)
    if not instance.is_running():
        raise SandboxError(f"{instance_id} is {instance.state}, not running.")
    return instance
