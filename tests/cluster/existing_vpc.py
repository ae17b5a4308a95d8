"""A VPC that somebody else made, with a tenant in it."""


def make(ec2):
    """The stack's network settings, and a security group of that VPC."""
    vpc = ec2.create_vpc(CidrBlock="10.8.0.0/16")["Vpc"]["VpcId"]
    gateway = ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
    ec2.attach_internet_gateway(InternetGatewayId=gateway, VpcId=vpc)
    table = ec2.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
    ec2.create_route(RouteTableId=table, DestinationCidrBlock="0.0.0.0/0", GatewayId=gateway)
    subnets = {}
    for zone, cidr in (("eu-west-1a", "10.8.16.0/20"), ("eu-west-1b", "10.8.32.0/20")):
        subnet = ec2.create_subnet(VpcId=vpc, AvailabilityZone=zone, CidrBlock=cidr)["Subnet"]["SubnetId"]
        ec2.associate_route_table(RouteTableId=table, SubnetId=subnet)
        subnets[zone] = {"id": subnet}
    group = ec2.create_security_group(GroupName="database", Description="clients", VpcId=vpc)["GroupId"]
    ec2.create_network_interface(SubnetId=subnet, Description="a database", Groups=[group])
    return {"vpcId": vpc, "cidr": "10.8.0.0/16", "zones": None, "subnets": subnets}, group


def describe(ec2, vpc):
    inside = [{"Name": "vpc-id", "Values": [vpc]}]
    attached = [{"Name": "attachment.vpc-id", "Values": [vpc]}]
    return {
        "vpc": ec2.describe_vpcs(VpcIds=[vpc])["Vpcs"],
        "subnets": ec2.describe_subnets(Filters=inside)["Subnets"],
        "routes": ec2.describe_route_tables(Filters=inside)["RouteTables"],
        "gateways": ec2.describe_internet_gateways(Filters=attached)["InternetGateways"],
        "groups": ec2.describe_security_groups(Filters=inside)["SecurityGroups"],
        "interfaces": ec2.describe_network_interfaces(Filters=inside)["NetworkInterfaces"],
    }
