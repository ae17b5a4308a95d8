"""Derives the names of AWS resources from the account, region and cluster name. They must never change."""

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
    """The names, tags and ARNs of one cluster's AWS resources."""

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
        """The start of most names. At most 39 characters, to leave room in IAM's 64 and S3's 63."""
        return f"keelson-{_slug(self.cluster, 20)}-{self._id}"

    @property
    def bucket(self) -> str:
        return self.prefix

    @property
    def backup_bucket_prefix(self) -> str:
        """The start of the backup bucket's name, at most 37 characters long.

        The bucket outlives the cluster, so a random ending keeps it apart from a later cluster's.
        """
        return f"keelson-{_slug(self.cluster, 20)}-backups-"

    @property
    def issuer_bucket(self) -> str:
        return self.of("oidc")

    @property
    def issuer(self) -> str:
        """The issuer of service-account tokens: the URL at which its discovery documents can be published."""
        return f"https://{self.issuer_bucket}.s3.{self.region}.{self.dns_suffix}"

    @property
    def load_balancer_hosts(self) -> str:
        """A wildcard for all of the region's load balancers, so machines can boot before theirs exists."""
        return f"*.elb.{self.region}.{self.dns_suffix}"

    @property
    def tags(self) -> dict[str, str]:
        return {layout.CLUSTER_TAG: self.cluster}

    @property
    def kubernetes_tag(self) -> str:
        """The tag key by which Kubernetes' AWS controllers recognise the cluster's resources."""
        return f"kubernetes.io/cluster/{self.cluster}"

    def of(self, part: str) -> str:
        """Return the name of one of the cluster's resources."""
        return f"{self.prefix}-{part}"

    def of_role(self, part: str) -> str:
        """Return an IAM role's name, shortened with a hash if it would pass IAM's 64 characters."""
        name = self.of(part)
        return name if len(name) <= 64 else f"{name[:55]}-{digest(part, 8)}"

    def of_balancer(self, part: str) -> str:
        """Return a load balancer's or target group's name, which AWS limits to 32 characters."""
        return f"k-{_slug(self.cluster, 10)}-{self._id}-{part}"

    def tagged(self, part: str) -> dict[str, str]:
        """Return a resource's tags: the cluster's tag, and a Name."""
        return {**self.tags, "Name": f"{self.cluster}-{part}"[:255]}

    def arn(self, service: str, resource: str) -> str:
        where = ":" if service == "s3" else f"{self.region}:{self.account}"
        return f"arn:{self.partition}:{service}:{where}:{resource}"


class SketchedNames(Names):
    """Names for user data that is only measured or compared, and that no machine boots."""
