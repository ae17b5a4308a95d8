"""Defragments etcd. The leader's agent does it for all members in turn, since it blocks a member."""

from urllib.parse import urlsplit

from ..machine import Machine
from . import etcdctl

WORTHWHILE_BYTES = 100 << 20


def is_fragmented(size: int, in_use: int) -> bool:
    return size - in_use > max(WORTHWHILE_BYTES, size // 2)


def defragment(machine: Machine) -> None:
    for cluster in machine.settings.etcd_members:
        local = etcdctl.Client(cluster)
        if not local.is_leader():
            continue
        addresses = [str(urlsplit(member.peer_url).hostname) for member in local.members()]
        addresses.sort(key=lambda address: address == machine.identity.address)  # the leader last
        clients = [etcdctl.Client(cluster, (address,)) for address in addresses]
        for client in clients:
            status = client.status()
            if is_fragmented(status["dbSize"], status["dbSizeInUse"]):
                for other in clients:
                    other.check_quorum()  # with one member down, blocking another would lose the quorum
                client.call("defrag", seconds=600)
