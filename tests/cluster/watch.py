"""Runs the writing client beside a drill, and afterwards holds the cluster to what it acknowledged."""

import itertools
import json
import secrets
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pulumi_keelson.protocol import layout
from tests.cluster import workloads
from tests.cluster.rehearsal import eventually

# The longest that the API may be silent, while a quorum stays up.
PLANNED_SECONDS = 5
DEATH_SECONDS = 30


@dataclass
class Result:
    name: str
    namespace: str
    log: Path
    seconds: float = 0
    lost: set = field(default_factory=set)

    @property
    def attempts(self):
        return [
            json.loads(line) for line in self.log.read_text().splitlines(keepends=True) if line.endswith("\n")
        ]

    @property
    def acknowledged(self):
        return [attempt for attempt in self.attempts if attempt["acknowledged"]]

    @property
    def longest_gap(self):
        times = [attempt["acknowledged"] for attempt in self.acknowledged]
        return max(later - earlier for earlier, later in itertools.pairwise(times))

    def kept(self, cluster):
        """Return the numbers of the writes that the cluster holds now."""
        names = cluster.kubectl("get", "configmaps", "--namespace", self.namespace, "--output", "name").stdout
        return {int(name.rpartition("-")[2]) for name in names.split() if "/write-" in name}

    def wait_for_writes(self, count=5):
        wanted = len(self.acknowledged) + count
        eventually("the API to acknowledge writes", lambda: len(self.acknowledged) >= wanted)

    def assert_unharmed(self, gap):
        """`gap` is None where the drill takes the quorum away."""
        assert self.lost == set()
        assert gap is None or self.longest_gap <= gap, [a for a in self.attempts if "error" in a][:10]
        if gap == PLANNED_SECONDS:
            assert min(attempt["serving"] for attempt in self.attempts if "serving" in attempt) >= 1


RESULTS = []


def _log_in_at_each_stage(cluster, kubeconfig, ended):
    """Run `keelson kubeconfig` whenever a rotation moves on, as whoever needs the API throughout must."""
    s3, bucket, last = cluster.aws("s3"), cluster.outputs()["bucket"], None
    while not ended.wait(2):
        listed = s3.list_objects_v2(Bucket=bucket, Prefix=layout.TRUST).get("Contents", [])
        if (stage := [entry["ETag"] for entry in listed]) != last:
            draft, last = kubeconfig.with_suffix(".new"), stage
            draft.write_text(
                cluster.run("keelson", "kubeconfig", "--file", cluster.stack_file, "--ttl=4h").stdout
            )
            draft.replace(kubeconfig)


@contextmanager
def watched(cluster, name, *other_urls, logs_in_anew=False):
    namespace = f"drill-{secrets.token_hex(3)}"
    cluster.kubectl("create", "namespace", namespace)
    cluster.apply(*workloads.guarded_service("guarded", replicas=2, min_available=1))
    cluster.kubectl("rollout", "status", "deployment/guarded", "--timeout=180s")
    kubeconfig = cluster.folder / "writer.yaml"
    kubeconfig.write_text(cluster.outputs()["kubeconfig"])
    result = Result(name, namespace, cluster.folder / f"{namespace}.log")
    with result.log.open("w") as log:
        script = Path(__file__).with_name("writer.py")
        writer = cluster.spawn(sys.executable, script, kubeconfig, namespace, *other_urls, stdout=log)
    ended = threading.Event()
    if logs_in_anew:
        threading.Thread(target=_log_in_at_each_stage, args=(cluster, kubeconfig, ended), daemon=True).start()
    try:
        result.wait_for_writes()
        started = time.monotonic()
        yield result
        eventually("the cluster to be whole", cluster.is_whole, 300)
        result.wait_for_writes()
        result.seconds = time.monotonic() - started
    finally:
        ended.set()
        writer.terminate()
        writer.wait(10)
    written = {attempt["number"] for attempt in result.acknowledged}
    result.lost = written - result.kept(cluster)
    row = (name, len(result.attempts), len(written), len(result.lost), f"{result.longest_gap:.1f} s")
    RESULTS.append((*row, f"{result.seconds:.0f} s"))
    print(RESULTS[-1])
