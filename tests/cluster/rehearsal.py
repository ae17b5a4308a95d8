"""A stack in a sandbox of its own, driven through the commands that a user would type."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

import boto3
import yaml
from botocore.config import Config

from keelson_sandbox import authority as sandbox_authority
from keelson_sandbox.aws.identity import OPERATOR_CREDENTIALS

ROOT = Path(__file__).parents[2]
SANDBOX = Path(sys.executable).with_name("keelson-sandbox")
UP_SECONDS = 2400
HARSH = ("--harsh", "--seed", os.environ.get("KEELSON_TEST_SEED", "1"))


def eventually(what, probe, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(1)
    return found


def merged(base, over):
    """None removes a key."""
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    both = base | {key: merged(base.get(key, {}), value) for key, value in over.items()}
    return {key: value for key, value in both.items() if value is not None}


def is_ready(node):
    return any(c["type"] == "Ready" and c["status"] == "True" for c in node["status"].get("conditions", []))


def replaced(before, after):
    return {group for group in before.keys() & after.keys() if before[group] != after[group]}


def assert_foretold(told, before, after, exactly):
    rolled = {group for roll in told["rolls"] for group in roll["machines"]}
    rolled |= {group for group, instances in before.items() if instances & set(told["replace"])}
    added, removed = after.keys() - before.keys(), before.keys() - after.keys()
    if exactly:
        assert (replaced(before, after), added, removed) == (rolled, set(told["added"]), set(told["removed"]))
    else:  # the failed machine's group may not have launched another yet
        assert replaced(before, after) | added | removed <= rolled


def unexpected(denials):
    """Leave out what the operator does without: an image's UEFI data, and what a preview's guards read."""
    spared = (
        "ec2:GetInstanceUefiData *",
        "s3:GetObject *:keelson-*/keys/*",
        "s3:GetObject *:keelson-*/config/*",
    )
    return [denial for denial in denials if not any(fnmatchcase(denial, pattern) for pattern in spared)]


def checked(done):
    """Return a finished command, or fail with the end of its output."""
    assert not done.returncode, f"{done.args[1:]} failed:\n{done.stdout[-4000:]}{done.stderr[-4000:]}"
    return done


class Rehearsal:
    def __init__(self, folder):
        self.folder = folder
        self.project = folder / "project"
        self.env = os.environ | {"KEELSON_SANDBOX_STATE": str(folder / "sandbox")}
        self.log = folder / "pulumi.log"
        self._addresses, self.region = {}, "eu-west-1"

    # The sandbox

    def begin(self, stack, *start_options, **settings):
        """An empty account, and a copy of the project with this one stack."""
        self.stop()
        self.region = "eu-west-1"
        (self.folder / "sound").unlink(missing_ok=True)
        shutil.rmtree(self.project, ignore_errors=True)
        (self.project / "stacks").mkdir(parents=True)
        for name in ("Pulumi.yaml", "__main__.py", f"stacks/Pulumi.{stack}.yaml"):
            shutil.copy(ROOT / name, self.project / name)
        (self.project / ".venv").symlink_to(sys.prefix)
        if settings:
            self.configure(**settings)
        self.sandbox("start", *start_options, seconds=1800)

    def stop(self):
        subprocess.run([SANDBOX, "stop"], env=self.env, check=True, capture_output=True)

    def sandbox(self, *arguments, check=True, stdin="", seconds=300):
        command = [SANDBOX, *map(str, arguments)]
        done = subprocess.run(
            command,
            cwd=self.project,
            env=self.env,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=seconds,
        )
        return checked(done) if check else done

    def run(self, *command, **options):
        return self.sandbox("run", "--", *command, **options)

    def spawn(self, *command, **options):
        return subprocess.Popen(
            [SANDBOX, "run", "--", *map(str, command)], cwd=self.project, env=self.env, **options
        )

    def on(self, instance, *command, **options):
        return self.sandbox("exec", instance, "--", *command, **options)

    def status(self):
        return json.loads(self.sandbox("status", "--json").stdout)

    def aws(self, service, region=None):
        keys = OPERATOR_CREDENTIALS["AWS_ACCESS_KEY_ID"], OPERATOR_CREDENTIALS["AWS_SECRET_ACCESS_KEY"]
        config = Config(retries={"mode": "standard", "max_attempts": 10})
        return boto3.Session(*keys).client(
            service, region or self.region, endpoint_url=self.status()["api_url"], config=config
        )

    def machines(self, group=""):
        """Instance ids by group, for the groups whose name starts so."""
        found = {}
        for instance in self.status()["instances"]:
            name = instance["name"].removeprefix(f"{self.stack}-")
            if name.startswith(group):
                found.setdefault(name, set()).add(instance["id"])
        return found

    def machine(self, group):
        return min(self.machines(group)[group])

    def address(self, instance):
        if instance not in self._addresses:  # an instance keeps its address for life
            self._addresses = {found["id"]: found["address"] for found in self.status()["instances"]}
        return self._addresses[instance]

    # The stack

    @property
    def stack_file(self):
        return next((self.project / "stacks").iterdir())

    @property
    def stack(self):
        return self.stack_file.stem.removeprefix("Pulumi.")

    @property
    def settings(self):
        config = yaml.safe_load(self.stack_file.read_text())["config"]
        return {key.removeprefix("keelson:"): value for key, value in config.items() if key != "aws:region"}

    @settings.setter
    def settings(self, settings):
        config = {"aws:region": self.region} | {f"keelson:{key}": value for key, value in settings.items()}
        self.stack_file.write_text(yaml.safe_dump({"config": config}))

    def configure(self, **settings):
        self.settings = merged(self.settings, settings)

    def pulumi(self, *arguments, **options):
        return self.run("pulumi", *arguments, "--stack", self.stack, "--non-interactive", **options)

    def start_up(self):
        """Its output goes to the log as it comes, so that a long run can be followed."""
        with self.log.open("w") as log:
            command = ("pulumi", "up", "--stack", self.stack, "--yes", "--skip-preview", "--non-interactive")
            return self.spawn(*command, stdout=log, stderr=log, start_new_session=True)

    def up(self, succeeds=True, **settings):
        if settings:
            self.configure(**settings)
        code = self.start_up().wait(UP_SECONDS)
        output = self.log.read_text()
        assert (code == 0) == succeeds, output.partition("Diagnostics:")[2] or output[-4000:]
        return output

    def up_as_foretold(self, succeeds=True, **settings):
        """Holds `keelson diff` to the instance ids that then change. One that fails stops part of the way."""
        with self.foretold(settings, exactly=succeeds):
            return self.up(succeeds)

    @contextmanager
    def foretold(self, settings, exactly=True):
        old = self.folder / "old.yaml"
        shutil.copy(self.stack_file, old)
        self.configure(**settings)
        command = [SANDBOX.with_name("keelson"), "diff", old, self.stack_file, "--json"]
        told = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        before = self.machines()
        yield
        assert_foretold(told, before, self.machines(), exactly)

    def assert_settled(self):
        self.pulumi("preview", "--expect-no-changes")

    def outputs(self):
        return json.loads(self.pulumi("stack", "output", "--json", "--show-secrets").stdout)

    # The cluster

    def kubectl(self, *arguments, check=True, **options):
        # An API server that finds a new client certificate closes its connections to kubelets, even the
        # one that it is opening. The test of renewal changes that certificate twice.
        for _ in range(3):
            done = self.run("kubectl", *arguments, check=False, **options)
            if ":10250: use of closed network connection" not in done.stderr:
                break
        return checked(done) if check else done

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output", "json").stdout)

    def apply(self, *objects):
        self.kubectl("apply", "--filename", "-", stdin=yaml.safe_dump_all(objects))

    def nodes(self):
        """By instance id."""
        return {node["spec"]["providerID"].rpartition("/")[2]: node for node in self.get("nodes")["items"]}

    def kubelet_config(self, instance):
        path = f"/api/v1/nodes/{self.nodes()[instance]['metadata']['name']}/proxy/configz"
        return json.loads(self.kubectl("get", "--raw", path).stdout)["kubeletconfig"]

    def reports_healthy(self):
        return self.run("keelson", "status", check=False).returncode == 0

    def is_whole(self):
        """Every machine that runs a kubelet has a Ready Node, and there is no other Node."""
        if self.kubectl("get", "--raw", "/readyz", "--request-timeout=3s", check=False).returncode:
            return False
        wanted = {id for group, ids in self.machines().items() if not group.startswith("etcd") for id in ids}
        listed = self.kubectl("get", "nodes", "--output", "json", "--request-timeout=5s", check=False)
        nodes = json.loads(listed.stdout)["items"] if listed.returncode == 0 else []
        ready = {node["spec"]["providerID"].rpartition("/")[2] for node in nodes if is_ready(node)}
        return ready == wanted and len(nodes) == len(wanted)

    def etcdctl(self, instance, cluster, *arguments):
        port, pki = {"main": 2379, "events": 2381}[cluster], "/etc/kubernetes/pki"
        tls = [f"--cacert={pki}/etcd/ca.crt", f"--cert={pki}/apiserver-etcd-client.crt"]
        tls.append(f"--key={pki}/apiserver-etcd-client.key")
        command = ["etcdctl", f"--endpoints=https://127.0.0.1:{port}", *tls, "--write-out=json", *arguments]
        return json.loads(self.on(instance, *command).stdout)

    def etcd_states(self, cluster="main"):
        """What `keelson status` says of each member."""
        rows = [
            line.split(None, 2) for line in self.run("keelson", "status", check=False).stdout.splitlines()
        ]
        return {row[1]: row[2] for row in rows if row and row[0] == cluster}

    def etcd_leader(self):
        """Return the name of the group whose machine leads the main etcd cluster."""
        return next(name for name, state in self.etcd_states().items() if state == "leader")

    def assert_etcd(self, cluster, *members):
        """Asks etcd itself: these vote, and there is no other member."""
        listed = self.etcdctl(self.machine(members[0]), cluster, "member", "list")["members"]
        assert sorted(member.get("name", "") for member in listed) == sorted(members)
        assert not any(member.get("isLearner") for member in listed)

    def etcd_keys(self, host, cluster, prefix):
        return self.etcdctl(self.machine(host), cluster, "get", prefix, "--prefix", "--keys-only").get(
            "count", 0
        )

    def api_server_flags(self, group):
        pod = self.on(self.machine(group), "cat", "/etc/kubernetes/manifests/kube-apiserver.yaml").stdout
        return dict(
            flag[2:].split("=", 1) for flag in yaml.safe_load(pod)["spec"]["containers"][0]["command"][1:]
        )

    def assert_events_apart(self, main_host, events_host):
        counts = {
            (cluster, kind): self.etcd_keys(host, cluster, f"/registry/{kind}/") > 0
            for cluster, host in (("main", main_host), ("events", events_host))
            for kind in ("events", "pods")
        }
        assert {place for place, found in counts.items() if found} == {("main", "pods"), ("events", "events")}

    @property
    def public_authority(self):
        """The sandbox's stand-in for the authorities that everybody trusts."""
        return sandbox_authority.ca_file().read_text()

    def assert_tls(self, url, signed_by, not_by):
        assert self.fetch_verified(f"{url}/readyz", signed_by).stdout == "ok\n"
        assert "CERTIFICATE_VERIFY_FAILED" in self.fetch_verified(f"{url}/readyz", not_by).stderr

    def fetch_verified(self, url, authority):
        """A TLS client that checks the name and the chain, and trusts this one authority."""
        file = self.folder / "authority.pem"
        file.write_text(authority)
        script = "import requests, sys; print(requests.get(sys.argv[1], verify=sys.argv[2], timeout=10).text)"
        return self.run(sys.executable, "-c", script, url, file, check=False)
