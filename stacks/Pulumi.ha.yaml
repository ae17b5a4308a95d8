# yaml-language-server: $schema=../stack.schema.json

# Three masters in three zones, with events in an etcd cluster of their own and a public name.
config:
  aws:region: eu-west-1
  keelson:kubernetesVersion: 1.34.10
  keelson:containerdVersion: 2.1.9
  keelson:api:
    dns: public
    zone: example.com # a hosted zone that you own
    publicName: api.ha.example.com
  keelson:masters:
    count: 3
  keelson:etcd:
    events:
      enabled: true
  keelson:mirrors:
    keepInBucket: true
  keelson:updates:
    inPlace: true
  keelson:repair:
    enabled: true
  keelson:backups:
    versioned: true
  keelson:monitoring:
    cloudWatch: true
  keelson:nodeGroups:
    workers:
      minSize: 2
      maxSize: 10
      labels:
        node-role.kubernetes.io/worker: ""
