"""Addresses, routes, security groups, load balancers, DNS and certificates."""

import re

import pytest
from cryptography import x509

from tests.sandbox.aws_rig import REGION, refused, serving


@pytest.fixture
def aws():
    with serving() as served:
        yield served


def route_table(aws, subnet, **target):
    table = aws.ec2.create_route_table(VpcId=aws.vpc)["RouteTable"]["RouteTableId"]
    aws.ec2.create_route(RouteTableId=table, DestinationCidrBlock="0.0.0.0/0", **target)
    aws.ec2.associate_route_table(RouteTableId=table, SubnetId=subnet)
    return table


def zone_id(route53, name, private=False):
    zones = route53.list_hosted_zones_by_name(DNSName=name)["HostedZones"]
    return next(zone["Id"] for zone in zones if zone["Config"]["PrivateZone"] == private)


def add_record(route53, zone, name, kind, value):
    content = (
        {"AliasTarget": value}
        if isinstance(value, dict)
        else {"TTL": 60, "ResourceRecords": [{"Value": value}]}
    )
    change = {"Action": "CREATE", "ResourceRecordSet": {"Name": name, "Type": kind, **content}}
    route53.change_resource_record_sets(HostedZoneId=zone, ChangeBatch={"Changes": [change]})


def balancer_with_listener(aws, certificate):
    """The load balancer, and a function that adds its TLS listener."""
    elb, subnets = aws.client("elbv2"), [aws.subnet("10.0.0.0/24", "a"), aws.subnet("10.0.1.0/24", "b")]
    aws.internet_gateway()
    (balancer,) = elb.create_load_balancer(
        Name="api", Type="network", Subnets=subnets, SecurityGroups=[aws.security_group("api")]
    )["LoadBalancers"]
    check = {"HealthCheckProtocol": "HTTPS", "HealthCheckPath": "/readyz", "HealthCheckIntervalSeconds": 10}
    group = elb.create_target_group(
        Name="api", Protocol="TLS", Port=6443, VpcId=aws.vpc, TargetType="ip", **check
    )
    group_arn = group["TargetGroups"][0]["TargetGroupArn"]
    elb.register_targets(TargetGroupArn=group_arn, Targets=[{"Id": "10.0.0.10"}])
    return balancer, lambda: elb.create_listener(
        LoadBalancerArn=balancer["LoadBalancerArn"],
        Protocol="TLS",
        Port=443,
        Certificates=[{"CertificateArn": certificate}],
        DefaultActions=[{"Type": "forward", "TargetGroupArn": group_arn}],
    )


def served_names(aws):
    pem = aws.account.world().load_balancers[0].listeners[0].certificate_pem
    leaf = x509.load_pem_x509_certificates(pem.encode())[0]
    return {name.value for name in leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value}


def test_zones_are_filtered_by_opt_in_status(aws):
    def zones(status):
        filters = [{"Name": "opt-in-status", "Values": [status]}, {"Name": "state", "Values": ["available"]}]
        return aws.ec2.describe_availability_zones(Filters=filters)["AvailabilityZones"]

    assert [zone["ZoneName"] for zone in zones("opt-in-not-required")] == [REGION + end for end in "abc"]
    assert all(zone["ZoneId"].startswith("euw1-az") for zone in zones("opt-in-not-required"))
    assert zones("opted-in") == []


def test_an_address_has_one_holder_and_some_are_reserved(aws):
    subnet = aws.subnet()
    with refused("InvalidParameterValue"):
        aws.interface(subnet, PrivateIpAddress="10.0.0.3")
    first = aws.interface(subnet, PrivateIpAddress="10.0.0.4")
    with refused("InvalidIPAddress.InUse"):
        aws.interface(subnet, PrivateIpAddress="10.0.0.4")
    aws.ec2.delete_network_interface(NetworkInterfaceId=first["NetworkInterfaceId"])
    aws.interface(subnet, PrivateIpAddress="10.0.0.4")


def test_a_prefix_needs_a_wholly_free_block(aws):
    subnet = aws.subnet("10.0.0.0/26")
    interface = {
        "NetworkInterfaceId": aws.interface(subnet, PrivateIpAddress="10.0.0.20")["NetworkInterfaceId"]
    }
    assigned = aws.ec2.assign_private_ip_addresses(**interface, Ipv4PrefixCount=1)
    assert assigned["AssignedIpv4Prefixes"] == [{"Ipv4Prefix": "10.0.0.32/28"}]
    with refused("InsufficientCidrBlocks"):
        aws.interface(subnet, PrivateIpAddress="10.0.0.5", Ipv4PrefixCount=1)
    aws.ec2.unassign_private_ip_addresses(**interface, Ipv4Prefixes=["10.0.0.32/28"])
    aws.interface(subnet, PrivateIpAddress="10.0.0.5", Ipv4PrefixCount=1)


def test_an_account_has_five_elastic_ips(aws):
    addresses = [aws.ec2.allocate_address() for _ in range(5)]
    with refused("AddressLimitExceeded"):
        aws.ec2.allocate_address()
    aws.ec2.release_address(AllocationId=addresses[0]["AllocationId"])
    assert aws.ec2.allocate_address()["PublicIp"].startswith("198.18.")


def test_a_nat_gateway_is_a_way_out_only_from_a_public_subnet(aws):
    public, private, gateway = aws.subnet(), aws.subnet("10.0.1.0/24"), aws.internet_gateway()
    address = aws.ec2.allocate_address()
    nat = aws.ec2.create_nat_gateway(SubnetId=public, AllocationId=address["AllocationId"])["NatGateway"]
    table = route_table(aws, private, NatGatewayId=nat["NatGatewayId"])

    def ways_out():
        subnets = aws.account.world().subnets
        return [(item.default_route, item.nat_address, item.has_s3_endpoint) for item in subnets]

    assert ways_out() == [(None, None, False)] * 2
    route_table(aws, public, GatewayId=gateway)
    aws.ec2.create_vpc_endpoint(
        VpcId=aws.vpc, ServiceName=f"com.amazonaws.{REGION}.s3", RouteTableIds=[table]
    )
    assert ways_out() == [("internet", None, False), ("nat", address["PublicIp"], True)]

    with refused("DependencyViolation"):
        aws.ec2.detach_internet_gateway(InternetGatewayId=gateway, VpcId=aws.vpc)
    with refused("InvalidIPAddress.InUse"):
        aws.ec2.release_address(AllocationId=address["AllocationId"])
    aws.ec2.delete_nat_gateway(NatGatewayId=nat["NatGatewayId"])
    aws.ec2.release_address(AllocationId=address["AllocationId"])
    aws.ec2.detach_internet_gateway(InternetGatewayId=gateway, VpcId=aws.vpc)


def test_things_are_deleted_only_in_order(aws):
    ec2, subnet = aws.ec2, aws.subnet()
    client, server = aws.security_group("client"), aws.security_group("server")
    permission = {"IpProtocol": "tcp", "FromPort": 1, "ToPort": 2, "UserIdGroupPairs": [{"GroupId": client}]}
    ec2.authorize_security_group_ingress(GroupId=server, IpPermissions=[permission])
    interface = aws.interface(subnet, Groups=[server])["NetworkInterfaceId"]
    (rule,) = next(group.ingress for group in aws.account.world().security_groups if group.id == server)
    assert (rule.protocol, rule.ports, rule.groups) == ("tcp", (1, 2), (client,))
    with refused("DependencyViolation"):
        ec2.delete_subnet(SubnetId=subnet)
    with refused("DependencyViolation"):
        ec2.delete_security_group(GroupId=server)
    ec2.delete_network_interface(NetworkInterfaceId=interface)
    ec2.delete_subnet(SubnetId=subnet)
    with refused("DependencyViolation"):
        ec2.delete_security_group(GroupId=client)
    ec2.delete_security_group(GroupId=server)
    with refused("DependencyViolation"):
        ec2.delete_vpc(VpcId=aws.vpc)
    ec2.delete_security_group(GroupId=client)
    ec2.delete_vpc(VpcId=aws.vpc)
    assert aws.account.inventory() == {}


def test_a_description_may_not_hold_an_apostrophe(aws):
    with refused("InvalidParameterValue"):
        aws.security_group("the cluster's nodes")
    aws.security_group("the nodes of the cluster")


def test_a_load_balancer_name_is_limited(aws):
    settings = {"Type": "network", "Scheme": "internal", "Subnets": [aws.subnet()]}
    with refused("ValidationError"):
        aws.client("elbv2").create_load_balancer(Name="a" * 33, **settings)
    aws.client("elbv2").create_load_balancer(Name="a" * 32, **settings)
    assert aws.account.world().load_balancers[0].interfaces[0].public_address is None


def test_a_zone_and_a_certificate_are_made_up_and_reported(aws):
    arn = f"arn:aws:acm:{REGION}:111122223333:certificate/0000-1111"
    balancer, listen = balancer_with_listener(aws, arn)
    name, route53 = balancer["DNSName"], aws.client("route53")
    assert re.fullmatch(rf"api-[0-9a-f]{{16}}\.elb\.{REGION}\.amazonaws\.com", name)
    listen()
    zone = zone_id(route53, "shop.test")
    alias = {
        "DNSName": name,
        "HostedZoneId": balancer["CanonicalHostedZoneId"],
        "EvaluateTargetHealth": False,
    }
    add_record(route53, zone, "api.shop.test", "A", alias)
    add_record(route53, zone, "k8s.shop.test", "CNAME", "api.shop.test")

    world = aws.account.world()
    (seen,) = world.load_balancers
    addresses = tuple(interface.public_address for interface in seen.interfaces)
    assert len(set(addresses)) == 2
    assert {(item.name, item.addresses, item.private_to) for item in world.records} == {
        ("api.shop.test", addresses, None),
        ("k8s.shop.test", addresses, None),
    }
    (listener,) = seen.listeners
    assert (listener.targets, listener.targets_use_tls) == ((("10.0.0.10", 6443),), True)
    assert (listener.health_check.protocol, listener.health_check.path) == ("HTTPS", "/readyz")
    assert served_names(aws) == {"api.shop.test", name}
    assert aws.account.world() == world
    assert aws.account.made_up() == [f"certificate {arn}", "public hosted zone shop.test"]
    assert not {"certificates", "hosted zones"} & aws.account.inventory().keys()


def test_a_private_zone_is_seen_from_the_vpcs_associated_with_it(aws):
    route53 = aws.client("route53")
    zone = zone_id(route53, "shop.test", private=True)
    add_record(route53, zone, "etcd.shop.test", "A", "10.0.0.9")
    association = {"HostedZoneId": zone, "VPC": {"VPCId": aws.vpc, "VPCRegion": REGION}}
    route53.associate_vpc_with_hosted_zone(**association)
    assert aws.account.world().records[0].private_to == (aws.vpc,)
    route53.disassociate_vpc_from_hosted_zone(**association)
    assert aws.account.world().records[0].private_to == ()


def test_a_certificate_is_issued_once_public_dns_has_its_record(aws):
    acm, route53 = aws.client("acm"), aws.client("route53")
    arn = acm.request_certificate(DomainName="api.shop.test", ValidationMethod="DNS")["CertificateArn"]
    (option,) = acm.describe_certificate(CertificateArn=arn)["Certificate"]["DomainValidationOptions"]
    record = [option["ResourceRecord"][field] for field in ("Name", "Type", "Value")]
    balancer, listen = balancer_with_listener(aws, arn)
    add_record(route53, zone_id(route53, "shop.test", private=True), *record)
    with refused("UnsupportedCertificate"):
        listen()
    add_record(route53, zone_id(route53, "shop.test"), *record)
    listen()
    assert served_names(aws) == {"api.shop.test"}

    with refused("ResourceInUseException"):
        acm.delete_certificate(CertificateArn=arn)
    aws.client("elbv2").delete_load_balancer(LoadBalancerArn=balancer["LoadBalancerArn"])
    acm.delete_certificate(CertificateArn=arn)
    with refused("ResourceNotFoundException"):
        acm.describe_certificate(CertificateArn=arn)
    assert "network interfaces" not in aws.account.inventory()


def test_a_listener_can_change_its_certificate(aws):
    first, second = (f"arn:aws:acm:{REGION}:111122223333:certificate/{name}" for name in ("one", "two"))
    _, listen = balancer_with_listener(aws, first)
    elb, listener = aws.client("elbv2"), listen()["Listeners"][0]["ListenerArn"]
    elsewhere = second.replace(REGION, "us-east-1")
    with refused("CertificateNotFound"):
        elb.modify_listener(ListenerArn=listener, Certificates=[{"CertificateArn": elsewhere}])
    elb.modify_listener(ListenerArn=listener, Certificates=[{"CertificateArn": second}])
    acm = aws.client("acm")
    users = [
        acm.describe_certificate(CertificateArn=arn)["Certificate"]["InUseBy"] for arn in (first, second)
    ]
    assert [len(found) for found in users] == [0, 1]


def test_an_endpoints_route_follows_its_route_tables(aws):
    ec2 = aws.ec2
    first, second, third = (
        ec2.create_route_table(VpcId=aws.vpc)["RouteTable"]["RouteTableId"] for _ in "123"
    )
    service = f"com.amazonaws.{REGION}.s3"
    created = ec2.create_vpc_endpoint(VpcId=aws.vpc, ServiceName=service, RouteTableIds=[first])
    endpoint = created["VpcEndpoint"]["VpcEndpointId"]

    def routed():
        tables = ec2.describe_route_tables()["RouteTables"]
        return [table["RouteTableId"] for table in tables if table["Routes"][-1]["GatewayId"] == endpoint]

    ec2.modify_vpc_endpoint(
        VpcEndpointId=endpoint, AddRouteTableIds=[second, third], RemoveRouteTableIds=[first]
    )
    assert routed() == [second, third]
    ec2.delete_route_table(RouteTableId=third)
    ec2.delete_vpc_endpoints(VpcEndpointIds=[endpoint])
    assert routed() == []


def test_a_rule_for_a_protocol_with_no_ports(aws):
    group = aws.security_group("nodes")
    tunnel = {"IpProtocol": "4", "UserIdGroupPairs": [{"GroupId": group}]}
    aws.interface(aws.subnet(), Groups=[group])
    made = aws.ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=[tunnel])
    assert [(rule["FromPort"], rule["ToPort"]) for rule in made["SecurityGroupRules"]] == [(-1, -1)]
    (rule,) = next(found.ingress for found in aws.account.world().security_groups if found.id == group)
    assert (rule.protocol, rule.ports) == ("4", None)


def test_a_made_up_private_zone_belongs_to_a_made_up_vpc(aws):
    aws.ec2.describe_vpcs(VpcIds=["vpc-0123abcd"], Filters=[{"Name": "cidr", "Values": ["10.9.0.0/16"]}])
    route53 = aws.client("route53")
    zone = route53.get_hosted_zone(Id=zone_id(route53, "corp.example.com", private=True))
    assert {"VPCId": "vpc-0123abcd", "VPCRegion": REGION} in zone["VPCs"]
