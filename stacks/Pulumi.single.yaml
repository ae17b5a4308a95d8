# yaml-language-server: $schema=../stack.schema.json

# The smallest cluster: one machine that also runs the workloads, reached at its own address.
config:
  aws:region: eu-west-1
  keelson:kubernetesVersion: 1.34.10
  keelson:containerdVersion: 2.1.9
  keelson:network:
    zones: 1
  keelson:api:
    loadBalancer: none
  keelson:masters:
    taints: []
  keelson:mirrors:
    keepInBucket: true
  keelson:updates:
    inPlace: true
  keelson:repair:
    enabled: true # for the node groups that you add
  keelson:backups:
    versioned: true
  keelson:monitoring:
    cloudWatch: true
