"""What is special about the ha stack."""

import pytest

pytestmark = [pytest.mark.machines, pytest.mark.long]

MASTERS = ("master-0", "master-1", "master-2")


def test_ha(running):
    assert_highly_available(running("ha", etcd={"events": {"enabled": True}}))


def assert_highly_available(cluster):
    nodes = cluster.nodes()
    labels = {id: node["metadata"]["labels"] for id, node in nodes.items()}
    masters = [cluster.machine(master) for master in MASTERS]
    assert len({labels[master]["topology.kubernetes.io/zone"] for master in masters}) == 3
    assert all(
        nodes[m]["spec"]["taints"][0]["key"] == "node-role.kubernetes.io/control-plane" for m in masters
    )
    assert all("node-role.kubernetes.io/worker" in labels[id] for id in cluster.machines()["nodes-workers"])

    for etcd in ("main", "events"):
        cluster.assert_etcd(etcd, *MASTERS)
    cluster.assert_events_apart("master-0", "master-0")
    assert cluster.api_server_flags("master-1")["etcd-servers"] == "https://127.0.0.1:2379"

    outputs = cluster.outputs()
    assert outputs["apiEndpoint"] == "https://api.ha.example.com"
    assert "server: https://api.ha.example.com\n" in outputs["kubeconfig"]
    cluster.assert_tls(
        outputs["apiEndpoint"], signed_by=outputs["certificateAuthority"], not_by=cluster.public_authority
    )
