name: own-network
description: A Keelson cluster in the program's own VPC, with the program's own load balancer in front of a node group
runtime: python
