"""Rereads from the bucket the settings that reach a running machine with no restart."""

from ...protocol import layout
from ..boot import api_proxy, pod_network
from ..machine import Machine


def refresh(machine: Machine) -> None:
    if machine.settings.role == "worker" and not machine.has_unsent_status:
        # It needs its group's settings again only to register, or if a report was refused.
        machine.cluster = machine.require(layout.CLUSTER_CONFIG)
    else:
        machine.refresh()
    if machine.settings.node:
        api_proxy.configure(machine)
        pod_network.follow_ranges(machine)
    if machine.has_unsent_status:
        machine.try_to_report()
