"""Defragments etcd. The leader's agent does it for all members in turn, since it blocks a member."""

import threading
from urllib.parse import urlsplit

from ..machine import Machine
from . import etcdctl

WORTHWHILE_BYTES = 100 << 20
MOST_WASTED_BYTES = 1 << 30  # the quota counts the whole file, free pages too

_one_at_a_time = threading.Lock()


def is_fragmented(size: int, in_use: int) -> bool:
    return size - in_use > max(WORTHWHILE_BYTES, min(size // 2, MOST_WASTED_BYTES))


def defragment(machine: Machine) -> None:
    for cluster in machine.settings.etcd_members:
        local = etcdctl.Client(cluster)
        if local.is_leader():
            defragment_cluster(machine, local)


def defragment_cluster(
    machine: Machine, leader: etcdctl.Client, *, regardless: bool = False
) -> list[etcdctl.Client]:
    """Defragment the members that need it, or all of them. Return a client for each member."""
    addresses = [str(urlsplit(member.peer_url).hostname) for member in leader.members()]
    addresses.sort(key=lambda address: address == machine.identity.address)  # the leader last
    clients = [etcdctl.Client(leader.cluster, (address,)) for address in addresses]
    with _one_at_a_time:
        for client in clients:
            status = client.status()
            if regardless or is_fragmented(status["dbSize"], status["dbSizeInUse"]):
                for other in clients:
                    other.check_quorum()  # with one member down, blocking another would lose the quorum
                client.call("defrag", seconds=600)
    return clients
