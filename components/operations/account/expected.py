"""Checks that what a stack expects to find in the account is there, such as its images and hosted zone."""

from collections import Counter
from collections.abc import Iterator

from botocore.exceptions import ClientError

from ...protocol import layout
from ...protocol.bucket import error_code
from ...render.images import image_query, image_setting
from ...spec.addresses import PREFIX_SIZE, has_existing_subnets, zone_names
from ...spec.findings import join
from ...spec.kubelet.settings import prefix_count
from ...spec.machines import machine_type
from ...spec.models.cluster import ClusterSpec
from ...spec.topology import groups, image_of, zones_of
from ..access import Aws
from .outcomes import Check, Outcome, Verdict


def newest_image(aws: Aws, image: str | None, architecture: str) -> dict[str, str] | None:
    query = image_query(image, architecture)
    pages = (
        aws.client("ec2")
        .get_paginator("describe_images")
        .paginate(
            Filters=[{"Name": name, "Values": [value]} for name, value in query.filters.items()],
            IncludeDeprecated=True,
            **({"Owners": query.owners} if query.owners else {}),
        )
    )
    return max(pages.search("Images"), key=lambda found: found["CreationDate"], default=None)


class Expected:
    def __init__(self, aws: Aws, spec: ClusterSpec) -> None:
        self._aws, self._spec = aws, spec

    @property
    def checks(self) -> dict[str, Check]:
        return {
            "images": self.images,
            "hosted zone": self.hosted_zone,
            "certificate": self.certificate,
            "free addresses": self.free_addresses,
            "metadata defaults": self.metadata_defaults,
        }

    def images(self) -> Iterator[Outcome]:
        version = self._spec.machines.image_version
        wanted = {
            (image_of(g, version), machine_type(g.machine.machine_type).architecture): image_setting(
                g, version
            )
            for g in groups(self._spec)
        }
        for (image, architecture), path in wanted.items():
            if newest := newest_image(self._aws, image, architecture):
                yield Outcome(Verdict.OK, f"{newest['Name']} ({newest['ImageId']})")
            else:
                yield Outcome(Verdict.FAILS, f"{path}: {image_query(image, architecture).absence}")

    def hosted_zone(self) -> Iterator[Outcome]:
        api = self._spec.api
        if api.dns == "none" or not api.zone:
            return
        listed = self._aws.client("route53").list_hosted_zones_by_name(DNSName=api.zone)["HostedZones"]
        is_private = api.dns == "private"
        found = [z for z in listed if (z["Name"], z["Config"]["PrivateZone"]) == (f"{api.zone}.", is_private)]
        # In an existing VPC, the one that is associated with it is chosen.
        if len(found) == 1 or (found and is_private and self._spec.network.vpc_id):
            yield Outcome(Verdict.OK, f"{api.zone} is a {api.dns} zone of this account")
        else:
            text = (
                f"api.zone: the account has {len(found)} {api.dns} hosted zones {api.zone}, and one is needed"
            )
            yield Outcome(Verdict.FAILS, f"{text}. Create or delete one, or set api.dns to none")

    def certificate(self) -> Iterator[Outcome]:
        api = self._spec.api
        if not api.certificate_arn:
            return
        try:
            found = self._aws.client("acm").describe_certificate(CertificateArn=api.certificate_arn)[
                "Certificate"
            ]
        except ClientError as error:
            if error_code(error) != "ResourceNotFoundException":
                raise
            yield Outcome(
                Verdict.FAILS, "api.certificateArn: ACM has no such certificate in this region. Correct it"
            )
            return
        name = api.public_name
        covers = name is None or {name, f"*.{name.partition('.')[2]}"} & set(found["SubjectAlternativeNames"])
        if found["Status"] != "ISSUED":
            yield Outcome(
                Verdict.FAILS, f"api.certificateArn: its status is {found['Status']}. Validate or renew it"
            )
        elif not covers:
            yield Outcome(
                Verdict.WARNING, f"api.certificateArn: it is not for {name}, so clients will refuse it"
            )
        else:
            yield Outcome(Verdict.OK, f"issued for {found['DomainName']}")

    def free_addresses(self) -> Iterator[Outcome]:
        """Judge existing subnets, which others may use too. `keelson check` has judged their sizes."""
        spec, ec2 = self._spec, self._aws.client("ec2")
        if not (has_existing_subnets(spec.network) and isinstance(spec.network.zones, list)):
            return
        needed: Counter[str] = Counter()
        for group in groups(spec):
            zones = zones_of(spec, group)
            for index in range(group.min_size):
                zone = zone_names(spec.network)[zones[index % len(zones)]]
                if group.zone is not None or not spec.network.subnets[zone].worker_ids:
                    needed[zone] += 1 + prefix_count(spec, group) * PREFIX_SIZE
        ours = [{"Name": f"tag:{layout.CLUSTER_TAG}", "Values": [spec.cluster_name]}]
        held: Counter[str] = Counter()
        for one in (
            ec2.get_paginator("describe_network_interfaces")
            .paginate(Filters=ours)
            .search("NetworkInterfaces")
        ):
            held[one["SubnetId"]] += 1 + len(one.get("Ipv4Prefixes", [])) * PREFIX_SIZE
        for zone, need in needed.items():
            path, subnet_id = join("network.subnets", zone, "id"), str(spec.network.subnets[zone].id)
            named = {"subnet-id": subnet_id, "vpc-id": spec.network.vpc_id, "availability-zone": zone}
            found = ec2.describe_subnets(
                Filters=[{"Name": key, "Values": [value]} for key, value in named.items()]
            )
            if not found["Subnets"]:
                yield Outcome(
                    Verdict.FAILS,
                    f"{path}: the VPC has no subnet {subnet_id} in {zone}. Name one that it has",
                )
            elif (free := found["Subnets"][0]["AvailableIpAddressCount"]) < (more := need - held[subnet_id]):
                text = f"{path}: the machines need {more} more addresses, and {subnet_id} has {free} free"
                yield Outcome(
                    Verdict.FAILS, f"{text}. Free some, lower kubelet.maxPods or choose another subnet"
                )
            else:
                yield Outcome(Verdict.OK, f"{free} in {subnet_id}")

    def metadata_defaults(self) -> Iterator[Outcome]:
        """Launch templates override the account's defaults, but not what an organization's policy sets."""
        found = self._aws.client("ec2").get_instance_metadata_defaults().get("AccountLevel", {})
        is_imposed = found.get("ManagedBy") == "declarative-policy"
        if is_imposed and (
            found.get("InstanceMetadataTags") == "enabled" or found.get("HttpEndpoint") == "disabled"
        ):
            yield Outcome(
                Verdict.WARNING,
                "an organization's policy turns instance metadata off, or its tags on. If machines fail to "
                "launch or to boot, exempt this account",
            )
        else:
            yield Outcome(Verdict.OK, "the launch templates' own settings apply")
