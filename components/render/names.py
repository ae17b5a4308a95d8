"""AWS names. They follow from the account, the region and the cluster's name, and never change."""

import hashlib
import re
from dataclasses import dataclass

from ..protocol import layout, partitions
from ..spec.readers.names import partition


def digest(text: str, length: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def _slug(text: str, length: int) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower())[:length].strip("-")


@dataclass(frozen=True)
class Names:
    cluster: str
    region: str
    account: str

    @property
    def partition(self) -> str:
        return partition(self.region)

    @property
    def dns_suffix(self) -> str:
        return partitions.domain(self.region)

    @property
    def _id(self) -> str:
        return digest(f"{self.account}/{self.region}/{self.cluster}", 10)

    @property
    def prefix(self) -> str:
        """At most 39 characters, which leaves room in IAM's 64 and S3's 63."""
        return f"keelson-{_slug(self.cluster, 20)}-{self._id}"

    @property
    def bucket(self) -> str:
        return self.prefix

    @property
    def backup_bucket_prefix(self) -> str:
        """It outlives the cluster, so a new cluster of the same name needs another. The limit is 37."""
        return f"keelson-{_slug(self.cluster, 20)}-backups-"

    @property
    def issuer_bucket(self) -> str:
        return self.of("oidc")

    @property
    def issuer(self) -> str:
        """Of service-account tokens: an address at which IAM could be shown the discovery documents."""
        return f"https://{self.issuer_bucket}.s3.{self.region}.{self.dns_suffix}"

    @property
    def load_balancer_hosts(self) -> str:
        """Any load balancer's name, so that machines can boot before theirs exists."""
        return f"*.elb.{self.region}.{self.dns_suffix}"

    @property
    def tags(self) -> dict[str, str]:
        return {layout.CLUSTER_TAG: self.cluster}

    @property
    def kubernetes_tag(self) -> str:
        """How Kubernetes' own AWS controllers recognise the cluster's resources."""
        return f"kubernetes.io/cluster/{self.cluster}"

    def of(self, part: str) -> str:
        return f"{self.prefix}-{part}"

    def of_role(self, part: str) -> str:
        """IAM's names have 64 characters, and a node group's alone may have 63."""
        name = self.of(part)
        return name if len(name) <= 64 else f"{name[:55]}-{digest(part, 8)}"

    def of_balancer(self, part: str) -> str:
        """Load balancers and target groups have 32 characters."""
        return f"k-{_slug(self.cluster, 10)}-{self._id}-{part}"

    def tagged(self, part: str) -> dict[str, str]:
        return {**self.tags, "Name": f"{self.cluster}-{part}"[:255]}

    def arn(self, service: str, resource: str) -> str:
        where = ":" if service == "s3" else f"{self.region}:{self.account}"
        return f"arn:{self.partition}:{service}:{where}:{resource}"
