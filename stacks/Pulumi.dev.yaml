# yaml-language-server: $schema=../stack.schema.json

# One master and two workers, behind a public load balancer.
config:
  aws:region: eu-west-1
  keelson:kubernetesVersion: 1.34.10
  keelson:containerdVersion: 2.1.9
  keelson:network:
    zones: 2
  keelson:kubelet:
    kubeAPIQPS: 20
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
      machineType: m6i.large
      minSize: 2
      maxSize: 4
