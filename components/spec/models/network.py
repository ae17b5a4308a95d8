"""The settings of the network, and of the way to the API."""

from ipaddress import IPv4Network
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ..readers import values
from . import aws_fields, fields
from .fields import Settings


class ZoneSpec(Settings):
    id: aws_fields.SubnetId = Field(default=None, description="An existing subnet for the machines.")
    cidr: fields.OptionalCidr = Field(default=None, description="The range of the machines' subnet.")
    edge_id: aws_fields.SubnetId = Field(
        default=None, description="Private topology: an existing public subnet for the load balancer."
    )
    edge_cidr: fields.OptionalCidr = Field(
        default=None, description="Private topology: the range of the public subnet."
    )


class NetworkSpec(Settings):
    vpc_id: aws_fields.VpcId = Field(
        default=None, description="An existing VPC, which Keelson never changes. Set cidr to its range."
    )
    subnets: Annotated[dict[str, ZoneSpec], BeforeValidator(values.as_map)] = Field(
        default={}, description="Existing subnets, or ranges for new ones, by zone. They stand in for zones."
    )
    nat_gateways: Literal["perZone", "single"] = Field(
        default="perZone", description="Private topology: a NAT gateway in each zone, or one for all."
    )
    cidr: fields.Cidr = Field(default=IPv4Network("10.0.0.0/16"), description="The VPC's range.")
    zones: fields.Zones = Field(default=3, description="How many availability zones to use, or their names.")
    topology: Literal["public", "private"] = Field(
        default="public", description="Whether machines have public addresses, or sit behind NAT gateways."
    )
    service_cidr: fields.Cidr = Field(
        default=IPv4Network("100.64.0.0/16"), description="The range for Services."
    )
    cluster_domain: fields.Domain = Field(
        default="cluster.local", description="The cluster's own DNS domain."
    )
    plugin: Literal["vpc", "cilium", "calico", "none"] = Field(
        default="vpc",
        description="vpc gives pods addresses of the VPC. With none, you install a plugin yourself.",
    )
    pod_cidr: fields.Cidr = Field(
        default=IPv4Network("100.96.0.0/11"), description="The range for pods, unless the plugin is vpc."
    )
    node_cidr_mask_size: fields.Whole = Field(
        default=24, ge=16, le=28, description="The prefix length of each node's share of podCidr."
    )

    @model_validator(mode="after")
    def _zones_of_subnets(self) -> Self:
        if self.subnets and "zones" not in self.model_fields_set:
            object.__setattr__(self, "zones", sorted(self.subnets))
        return self


class ApiSpec(Settings):
    load_balancer: Literal["public", "internal", "none"] = Field(
        default="public", description="The network load balancer in front of the API servers."
    )
    dns: Literal["public", "private", "none"] = Field(
        default="none", description="The kind of Route 53 zone in which Keelson keeps publicName's record."
    )
    zone: fields.HostedZone = Field(default=None, description="The name of an existing hosted zone.")
    public_name: fields.PublicName = Field(
        default=None, description="The API's DNS name. With a zone, it defaults to api.<clusterName>.<zone>."
    )
    additional_names: fields.CertificateNames = Field(
        default=[], description="More names and addresses for the API servers' certificate."
    )
    allowed_cidrs: fields.Cidrs = Field(
        default=[IPv4Network("0.0.0.0/0")], description="Who may reach the API."
    )
    certificate_arn: fields.CertificateArn = Field(
        default=None, description="An ACM certificate for publicName, held by the load balancer."
    )
    request_certificate: fields.Switch = Field(
        default=False, description="Request an ACM certificate for publicName, and validate it by DNS."
    )
    certificate: fields.Pem = Field(
        default=None,
        description="A PEM chain for publicName, served by SNI. Its key is the secret apiCertificateKey.",
    )
