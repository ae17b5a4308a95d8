# yaml-language-server: $schema=../stack.schema.json

# The smallest cluster: one machine that also runs the workloads, reached at its own address.
config:
  aws:region: eu-west-1
  keelson:kubernetesVersion: 1.34.3
  keelson:network:
    zones: 1
  keelson:api:
    loadBalancer: none
  keelson:masters:
    taints: []
  keelson:repair:
    enabled: true # for the node groups that you add
