"""The benchmarks' own arithmetic, and the floors that they generate."""

import json
import sys

import pytest
import yaml

from bench import events, flat_program, kubeadm, timing
from bench.figures import Figure, Unmeasured, middle_of
from bench.sandbox import stack_config


def test_each_measure_takes_the_round_with_the_median_ratio_and_that_rounds_floor():
    measured = [((60, 100), (130, 100)), ((90, 90), (100, 90)), ((70, 140), (140, 140))]
    rounds = [[Figure("", value, "", floor, "s", 1) for value, floor in pairs] for pairs in measured]
    assert [(figure.value, figure.floor) for figure in middle_of(rounds)] == [(60, 100), (100, 90)]


def test_the_slowest_chain_follows_dependencies_and_leaves_out_keelsons_own_waits():
    # Each has its type, its start, its end and what it needs.
    steps = {
        "vpc": ("aws:vpc", 0, 2, []),
        "balancer": ("aws:lb", 2, 12, ["vpc"]),
        "group": ("aws:group", 5, 9, ["vpc"]),
        "roll": (f"{events.DYNAMIC}/keelson:Roll", 12, 90, ["group", "balancer"]),
        "record": ("aws:record", 90, 95, ["roll"]),
    }
    timeline = events.Timeline()
    for urn, (kind, began, ended, _) in steps.items():
        for event, now in (("resourcePreEvent", began), ("resOutputsEvent", ended)):
            timeline.add({event: {"metadata": {"urn": urn, "type": kind}}}, now)
    state = [{"urn": urn, "type": s[0], "custom": True, "dependencies": s[3]} for urn, s in steps.items()]
    chain = timeline.slowest_chain(state)
    assert ([step.urn for step in chain], events.length(chain)) == (["vpc", "balancer", "record"], 17)


def test_the_flat_program_keeps_inputs_secrets_parents_and_dependencies():
    secret = {flat_program.SIGNATURE: flat_program.SECRET, "plaintext": json.dumps("key")}
    part = {"urn": "a::part", "type": "keelson:index:Pki", "custom": False}
    key = {"urn": "a::key", "type": "tls:index/privateKey:PrivateKey", "custom": True, "parent": "a::part"}
    request = {"urn": "a::ask", "type": "tls:index/certRequest:CertRequest", "custom": True}
    key["inputs"] = {"ecdsaCurve": "P256", "__defaults": []}
    request |= {"inputs": {"privateKeyPem": secret}, "dependencies": ["a::key"]}
    source = flat_program.source([part, key, request])
    assert "PrivateKey('key', ecdsa_curve='P256', opts=pulumi.ResourceOptions(parent=r0, " in source
    assert "pem=pulumi.Output.secret('key'), opts=pulumi.ResourceOptions(depends_on=[r1], " in source


def test_bare_kubeadm_has_has_machines_and_leaves_the_shared_kernel_alone():
    kinds = []
    for _, user_data in kubeadm.user_data_of_all(stack_config("ha")):
        assert len(user_data) < 16 * 1024
        files = {found["path"]: found["content"] for found in yaml.safe_load(user_data)["write_files"]}
        first, *others = yaml.safe_load_all(files["/etc/bare-kubeadm/kubeadm.yaml"])
        kinds.append((first["kind"], "controlPlane" in first))
        assert not others or others[-1]["conntrack"] == {"maxPerCore": 0}
    joins = [("JoinConfiguration", is_master) for is_master in (True, True, False, False)]
    assert kinds == [("InitConfiguration", False), *joins]


def test_a_commands_peak_memory_is_its_own():
    small, large = (timing.cost_of([sys.executable, "-c", f"b'x' * {size}"]) for size in (1, 80_000_000))
    assert small.megabytes < 40 < 80 < large.megabytes


def test_a_command_that_fails_gives_no_figure():
    with pytest.raises(Unmeasured, match="no luck"):
        timing.cost_of([sys.executable, "-c", "raise SystemExit('no ' + 'luck')"])


@pytest.mark.parametrize(
    ("value", "verdict"), [(4, ("2.00x", "2x", "met")), (4.2, ("2.10x", "2x", "MISSED"))]
)
def test_a_figure_is_judged_by_its_ratio(value, verdict):
    assert Figure("check", value, "floor", 2, "s", 2).cells()[-3:] == verdict


def test_the_flat_program_lists_no_dependency_that_another_implies():
    needs = {"vpc": [], "subnet": ["vpc"], "key": [], "group": ["subnet"], "roll": ["vpc", "key", "group"]}
    state = [{"urn": urn, "dependencies": listed} for urn, listed in needs.items()]
    assert flat_program.direct_needs(state) == needs | {"roll": ["key", "group"]}
