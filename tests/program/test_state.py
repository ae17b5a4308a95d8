"""The names by which users' state knows a cluster's resources.

Pulumi deletes a resource whose name, type or parent has changed. So a line may leave these files only if
an alias takes its place, or if the resource is meant to go from running clusters.
"""

import re
from pathlib import Path

import pytest

from pulumi_keelson.render.agent_archive import agent_archive
from tests.program.rig import build_stack
from tests.render.goldens import assert_golden


@pytest.mark.parametrize("stack", ["dev", "prod"])
def test_resources_keep_their_names(stack):
    urns = [resource.urn.split("::", 2)[2] for resource in build_stack(stack).resources]
    listed = "".join(sorted(f"{urn}\n".replace(agent_archive().sha256[:12], "AGENT-HASH") for urn in urns))
    listed = re.sub(r"(DeletionGuard::\w+-)\w+", r"\1LAYOUT-HASH", listed)
    assert_golden(f"resources-{stack}.txt", listed, Path(__file__).with_name("golden"))
