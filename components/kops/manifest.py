"""Sorts the documents of `kops get -o yaml` into a cluster and its instance groups."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..spec.findings import ConfigError, Finding, join, listed, shown
from .ledger import Field, Ledger

_API_VERSIONS = ("kops.k8s.io/v1alpha2", "kops/v1alpha2")
_HOW = "write the whole cluster with `kops get all --name NAME -o yaml`"
_ROLES = (
    "Node",
    "Master",
    "ControlPlane",
    "APIServer",
    "Etcd",
    "Bastion",
    "Scheduler",
    "KubeControllerManager",
)
BUILT_ROLES = ("Master", "APIServer", "Etcd", "Node")


@dataclass(frozen=True, eq=False)
class InstanceGroup:
    name: str
    role: str
    document: Field

    @property
    def spec(self) -> Field:
        return self.document["spec"]

    @property
    def min_size(self) -> int:
        return self.spec["minSize"].integer(min(self._default_size, self.spec["maxSize"].integer(2)))

    @property
    def max_size(self) -> int:
        return self.spec["maxSize"].integer(max(self._default_size, self.min_size))

    @property
    def _default_size(self) -> int:
        return 2 if self.role == "Node" else 1


@dataclass(frozen=True)
class Manifest:
    ledger: Ledger
    cluster: Field
    groups: list[InstanceGroup]
    documents: list[Field]

    @property
    def name(self) -> str:
        return self.cluster["metadata"]["name"].text()

    @property
    def spec(self) -> Field:
        return self.cluster["spec"]

    def with_role(self, *roles: str) -> list[InstanceGroup]:
        return [group for group in self.groups if group.role in roles]

    def of_kind(self, kind: str) -> list[Field]:
        return [document for document in self.documents if document["kind"].text() == kind]


def _flattened(documents: list[Any]) -> Iterator[Any]:
    """Yield each document, unpacking the arrays of `kops get -o json` and the Lists of kubectl."""
    for document in documents:
        if isinstance(document, list):
            yield from _flattened(document)
        elif isinstance(document, dict) and str(document.get("kind")).endswith("List"):
            yield from _flattened([document.get("items")])
        else:
            yield document


def _document(ledger: Ledger, number: int, document: Any, taken: set[str]) -> Field:
    if not (isinstance(document, dict) and isinstance(document.get("kind"), str)):
        raise ConfigError([Finding("", f"document {number} is not a kOps manifest: it has no kind; {_HOW}")])
    name = Field(ledger, (f"document {number}",), document)["metadata"]["name"].text()
    label = "Cluster" if document["kind"] == "Cluster" else join("", document["kind"], name or number)
    if label in taken and document["kind"] == "InstanceGroup":
        ledger.errors[Finding(label, "is in the file twice; remove one")] = None
    elif label in taken:
        label = join(label, number)
    taken.add(label)
    return Field(ledger, (label,), document)


def _check_version(document: Field) -> None:
    if document["apiVersion"].text() not in _API_VERSIONS:
        document["apiVersion"].refuse(
            f"must be {_API_VERSIONS[0]}, not {shown(document['apiVersion'].value)}"
        )


def _check_header(document: Field) -> None:
    _check_version(document)
    for field in (document["metadata"]["name"], document["spec"]):
        if field.value in (None, ""):
            field.refuse("is required")
    for field in (document["apiVersion"], document["kind"], document["metadata"]["name"], document["spec"]):
        field.use()


def _group(document: Field) -> InstanceGroup:
    _check_header(document)
    role = document["spec"]["role"]
    if not role.text():
        role.refuse("is required")
    role.use()
    name = document["metadata"]["name"].text()
    return InstanceGroup(name, role.choice(*_ROLES).replace("ControlPlane", "Master"), document)


def _refuse_unbuildable(manifest: Manifest) -> None:
    cloud = manifest.spec["cloudProvider"]
    other = manifest.cluster["metadata"]["labels"]["alpha.kops.k8s.io/cloud"].text() or cloud.text()
    if other != "aws":
        cloud.refuse(f"is {shown(other)}, and Keelson builds on AWS only" if other else "is required")
    cloud.use()
    for key in ("nonMasqueradeCIDR", "podCIDR", "serviceClusterIPRange"):
        if ":" in manifest.spec[key].text():
            manifest.spec[key].refuse(
                "makes this an IPv6-only cluster, and Keelson builds IPv4 clusters only"
            )
    if not manifest.with_role("Master"):
        manifest.cluster.refuse(f"has no InstanceGroup with the role Master or ControlPlane; {_HOW}")


def manifest_of(parsed: list[Any]) -> Manifest:
    """Sort the documents. Raise ConfigError unless they describe one cluster that Keelson can build."""
    ledger, taken = Ledger(), set[str]()
    documents = [_document(ledger, number, one, taken) for number, one in enumerate(_flattened(parsed), 1)]
    clusters = [document for document in documents if document["kind"].text() == "Cluster"]
    if not clusters:
        raise ConfigError([Finding("", f"holds no document of kind Cluster; {_HOW}")])
    if len(clusters) > 1:
        names = listed((shown(cluster["metadata"]["name"].text()) for cluster in clusters), "and")
        raise ConfigError([Finding("", f"holds the clusters {names}, and a stack is one; {_HOW}")])
    _check_header(clusters[0])
    for credential in (document for document in documents if document["kind"].text() == "SSHCredential"):
        _check_version(credential)
    groups = [_group(document) for document in documents if document["kind"].text() == "InstanceGroup"]
    manifest = Manifest(ledger, clusters[0], groups, documents)
    _refuse_unbuildable(manifest)
    if ledger.errors:
        raise ConfigError(ledger.errors)
    return manifest
