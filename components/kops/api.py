"""Imports the settings for reaching the API (load balancer, DNS, allowed ranges) and the machines (SSH)."""

import re

from ..spec.models.network import NetworkSpec
from ..spec.readers.names import is_within
from .draft import Draft
from .ledger import Field, Kind
from .manifest import Manifest
from .network import Layout, ipv4_range


def _carry_load_balancer(manifest: Manifest, layout: Layout, draft: Draft) -> None:
    api = manifest.spec["api"]
    balancer = api["loadBalancer"]
    servers = manifest.with_role("APIServer") or manifest.with_role("Master")
    was_private = any(subnet.is_private for group in servers for subnet in layout.subnets_of(group))
    api["dns"].use()
    api.use()
    # By default, kOps puts a public load balancer before private API servers.
    if balancer or (was_private and not api["dns"]):
        kind = balancer["type"].choice("Public", "Internal").lower()
    elif layout.is_private and not was_private:
        kind = "public"
        api.note("the masters are private now, so a public load balancer keeps the API within reach")
    else:
        kind = "none"
    draft.put("api.loadBalancer", kind, balancer, balancer["type"])
    if balancer and balancer["class"].choice("Network", "Classic") == "Classic":
        balancer["class"].note("the load balancer is a network load balancer")
    balancer["class"].use()
    if balancer["crossZoneLoadBalancing"].boolean():
        balancer["crossZoneLoadBalancing"].needs_no_setting("the load balancer always spans the zones")
    draft.copy("api.certificateArn", balancer["sslCertificate"])


def _zone(manifest: Manifest, name: str) -> str:
    field = manifest.spec["dnsZone"]
    zone = field.text().rstrip(".").lower()
    if "." in zone:
        return zone
    # kOps searches Route 53 for the zone, or is given its id. Neither can be looked up here.
    domain = manifest.name if is_within(name, manifest.name) else name
    guess = domain.partition(".")[2] if domain.count(".") > 1 else domain
    field.note(f"gives no zone's name, so api.zone is a guess: {guess}", Kind.CHECK)
    return guess


def _carry_names(manifest: Manifest, draft: Draft) -> None:
    spec = manifest.spec
    named, kind = spec["masterPublicName"], spec["topology"]["dns"]["type"]
    name = named.text().rstrip(".").lower() or f"api.{manifest.name}"
    dns = kind.choice("Public", "Private", "None").lower()
    if manifest.name.endswith(".k8s.local") and dns != "none":
        dns = "none"
        kind.note("a .k8s.local cluster uses gossip, which Keelson's nodes don't need: api.dns is none")
    draft.put("api.dns", dns, kind)
    if dns == "none":
        spec["dnsZone"].omit("the cluster has no DNS records")
        if draft.get("api.certificateArn"):
            draft.put("api.publicName", name, named)
        elif named.text():
            draft.add("api.additionalNames", name, named)
            named.note("has no DNS record, so it is in api.additionalNames, and kubeconfigs don't use it")
    else:
        zone = _zone(manifest, name)
        draft.put("api.zone", zone, spec["dnsZone"])
        if is_within(name, zone):
            draft.put("api.publicName", name, named)
            named.note("one cluster can hold this record; change api.publicName while both run", Kind.CHECK)
        else:
            inside = f"api.{manifest.name.partition('.')[0]}.{zone}"
            draft.put("api.publicName", inside, named)
            draft.add("api.additionalNames", name, named)
            named.note(f"is outside the zone {zone}: the record is {inside}, and the certificate has both")
    draft.copy_texts("api.additionalNames", spec["additionalSans"])


def _carry_ranges(field: Field, target: str, draft: Draft) -> None:
    for item in field.each():
        if block := ipv4_range(item):
            draft.add(target, str(block), item)
        elif re.fullmatch(r"pl-\w+", item.text()):
            item.omit(f"is a prefix list; add its ranges to {target}")
        elif ":" in item.text():
            item.omit("is an IPv6 range, and the cluster has IPv4 only")
        else:
            item.refuse("must be a range such as 203.0.113.0/24, or a prefix list's id")


def carry_api(manifest: Manifest, layout: Layout, draft: Draft) -> None:
    _carry_load_balancer(manifest, layout, draft)
    _carry_names(manifest, draft)
    allowed = manifest.spec["kubernetesApiAccess"]
    _carry_ranges(allowed, "api.allowedCidrs", draft)
    if not draft.get("api.allowedCidrs"):
        # Left unset, it would let everyone in.
        draft.add(
            "api.allowedCidrs", str(ipv4_range(manifest.spec["networkCIDR"]) or NetworkSpec().cidr), allowed
        )
        allowed.note(
            "has no IPv4 range, so only the VPC may reach the API; "
            "add the ranges that you run `pulumi up` from to api.allowedCidrs",
            Kind.CHECK,
        )


def carry_shell(manifest: Manifest, draft: Draft) -> None:
    spec = manifest.spec
    draft.copy("access.sshKeyName", spec["sshKeyName"])
    for credential in manifest.of_kind("SSHCredential"):
        if (key := credential["spec"]["publicKey"]).text():
            draft.add(
                "access.sshPublicKeys", key.text().strip(), key, credential["kind"], credential["apiVersion"]
            )
    if bastions := manifest.with_role("Bastion"):
        draft.put("access.ssm", True)
        for field in (
            *(group.document for group in bastions),
            spec["topology"]["bastion"],
            spec["sshAccess"],
        ):
            field.omit("there is no bastion; access.ssm gives a shell through Session Manager", Kind.CHANGED)
    elif draft.get("access.sshKeyName") or draft.get("access.sshPublicKeys"):
        _carry_ranges(spec["sshAccess"], "access.sshCidrs", draft)
    else:
        spec["sshAccess"].omit(
            "no key could log in, so port 22 stays closed; with a key, set access.sshCidrs"
        )
    _carry_ranges(spec["nodePortAccess"], "access.nodePortCidrs", draft)
