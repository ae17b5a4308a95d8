"""The sandbox's substitute pod network, on two nodes that are network namespaces."""

import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from keelson_sandbox.providers import helm, pod_network
from pulumi_keelson.manifests import plugins
from tests.render.specs import spec_of

LISTING = {
    "items": [
        {
            "metadata": {"name": str(number)},
            "spec": {"podCIDR": f"100.96.{number}.0/24"},
            "status": {"addresses": [{"type": "InternalIP", "address": f"10.0.0.{number}"}]},
        }
        for number in (1, 2)
    ]
}
JOIN = """
import json, sys
from keelson_sandbox.providers.pod_network import nodes_in, open_tunnel, route_to
nodes = nodes_in(json.loads(sys.argv[1]))
for _ in range(2):  # as when its pod restarts
    open_tunnel(nodes[sys.argv[2]])
    route_to(nodes[sys.argv[3]])
"""
KNOCK = "import socket; print(socket.socket().connect_ex(('100.96.2.0', 9)))"
REFUSED = "111"  # which only the other node can have answered


@pytest.mark.parametrize("plugin", ["cilium", "calico"])
def test_one_release_of_each_plugin_is_substituted(plugin):
    releases = plugins.releases(spec_of(network={"plugin": plugin}))
    assert [release.name for release in releases if helm.brings_pod_network({"chart": release.chart})] == [
        plugin
    ]


def test_a_node_without_a_range_is_left_for_later():
    new = LISTING["items"][0] | {"metadata": {"name": "new"}, "spec": {}}
    assert list(pod_network.nodes_in({"items": [*LISTING["items"], new]})) == ["1", "2"]


@contextmanager
def namespace():
    command = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        yield holder.pid


def inside(pid, *command):
    entered = ["nsenter", "--net", f"--target={pid}", *command]
    return subprocess.run(entered, check=True, stdout=subprocess.PIPE, text=True, timeout=200).stdout.strip()


@pytest.mark.machines
def test_a_node_reaches_anothers_range_through_the_tunnel():
    with ExitStack() as held:
        first, second = (held.enter_context(namespace()) for _ in range(2))
        inside(first, *f"ip link add eth0 type veth peer name eth0 netns {second}".split())
        for pid, own, other in ((first, "1", "2"), (second, "2", "1")):
            inside(pid, *f"ip address add 10.0.0.{own}/24 dev eth0".split())
            inside(pid, "ip", "link", "set", "eth0", "up")
            inside(pid, sys.executable, "-c", JOIN, json.dumps(LISTING), own, other)
        assert inside(first, sys.executable, "-c", KNOCK) == REFUSED
