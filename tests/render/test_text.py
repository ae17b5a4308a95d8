"""Users' text reaches the machine as the same text."""

import json
import shlex
from types import SimpleNamespace

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pulumi_keelson.agent.boot import kubelet
from pulumi_keelson.agent.metadata import Identity
from pulumi_keelson.protocol import layout
from pulumi_keelson.protocol.systemd import command_line
from pulumi_keelson.render.bucket_config import node_config
from pulumi_keelson.render.documents import to_yaml
from pulumi_keelson.render.user_data import user_data
from tests.render.specs import NAMES, files_of, group_of, spec_of

# Kubernetes reads YAML with Go, which takes each of these, unquoted, for a bool, a number or null.
TYPED_IN_GO = ["y", "N", "on", "null", "~", "1e3", "0123", "089", "0o17", "0x1F", "1_000", ".5", "-.inf"]
TYPED_IN_GO += ["0X1F", "0O17", "0B11", "0o1_7"]
AWKWARD = ["y", "1e3", "0123", "a\nb", "%i", "$X", "a: b #c", "'\"\\", "{{ x }}", "é\u2028"]


def test_what_go_would_type_is_quoted():
    assert [text for text in TYPED_IN_GO if yaml.compose(to_yaml([text])).value[0].style is None] == []


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.text(" \n\t\r:#-'\"\\%$|>é\x85\x00a1"))
def test_any_text_survives_being_a_file_inside_a_document(text):
    outer = to_yaml({"content": to_yaml({text: text})})
    assert yaml.safe_load(yaml.safe_load(outer)["content"]) == {text: text}


@pytest.mark.parametrize("text", AWKWARD)
def test_flags_and_kubelet_strings_stay_text_through_user_data(text):
    spec = spec_of()
    # Past the checks, since this is about rendering whatever they may let through.
    flags = spec.kube_api_server.model_copy(update={"extra_args": {"oidc-username-prefix": text}})
    spec = spec.model_copy(update={"kube_api_server": flags, "kubelet": {"volumePluginDir": text}})
    files = files_of(user_data(spec, group_of(spec, "master-0"), NAMES))
    assert yaml.safe_load(files[layout.KUBELET_CONFIG_FILE])["volumePluginDir"] == text
    given_flags = yaml.safe_load(files[layout.KUBEADM_CONFIG_FILE])["apiServer"]["extraArgs"]
    assert {"name": "oidc-username-prefix", "value": text} in given_flags


def test_labels_stay_text_and_the_kubelet_gets_only_those_that_it_may_set():
    labels = {
        "a": "y",
        "b": "1e3",
        "c": "0123",
        "node-role.kubernetes.io/web": "",
        "node.kubernetes.io/x": "1",
    }
    spec = spec_of(nodeGroups={"web": {"labels": labels, "taints": ["d=0123:NoSchedule"]}})
    group = json.loads(json.dumps(node_config(group_of(spec, "nodes-web"))))
    assert group["labels"].items() >= labels.items()
    identity = Identity("i-1", "10.0.0.5", "ip-10-0-0-5", "eu-west-1a", "m6i.large", "mac")
    machine = SimpleNamespace(identity=identity, group=group, settings=spec, node_name="10.0.0.5")
    flags = dict(flag.split("=", 1) for flag in shlex.split(command_line(*kubelet.flags(machine))))
    assert {"a=y", "b=1e3", "c=0123", "node.kubernetes.io/x=1"} <= set(flags["--node-labels"].split(","))
    assert "node-role" not in flags["--node-labels"]
    assert flags["--register-with-taints"] == "d=0123:NoSchedule"


def test_systemd_expands_nothing_in_a_command_line():
    assert command_line("%i", "$X", "a\nb", 'c "d" \\') == r'"%%i" "$$X" "a\nb" "c \"d\" \\"'
