"""The layout in which Pulumi's state holds a roll's inputs."""

from copy import deepcopy

from hypothesis import given, settings
from hypothesis import strategies as st

from pulumi_keelson.render.input_layout import flattened, lifted, nested

NAMES = st.sampled_from(["workers", "nodes-workers", "master-0", "settings", "groups", "of"])
GROUPS = st.fixed_dictionaries({"pool": NAMES, "revision": NAMES, "templateVersion": st.integers(1, 9)})
INPUTS = st.fixed_dictionaries(
    {
        "groups": st.dictionaries(NAMES, GROUPS),
        "settings": st.dictionaries(NAMES, st.dictionaries(NAMES, st.integers())),
        "bootSeconds": st.just(900),
    }
)


@settings(derandomize=True, max_examples=50)
@given(INPUTS)
def test_inputs_read_back_whole_whether_or_not_they_were_lifted(inputs):
    original, stored = deepcopy(inputs), lifted(inputs)
    assert nested(stored) == nested(inputs) == inputs == original
    assert stored == lifted(original)


def test_settings_that_are_flat_already_stay_so():
    flat = flattened({"kubelet": {"evictionHard": {"memory.available": "1Gi"}, "clusterDNS": ["a"]}})
    assert (
        flat
        == flattened(flat)
        == {"kubelet.evictionHard.memory.available": "1Gi", "kubelet.clusterDNS": ["a"]}
    )
