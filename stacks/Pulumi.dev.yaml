# yaml-language-server: $schema=../stack.schema.json

# One master and two workers, behind a public load balancer.
config:
  aws:region: eu-west-1
  keelson:kubernetesVersion: 1.34.3
  keelson:network:
    zones: 2
  keelson:kubelet:
    kubeAPIQPS: 20
  keelson:repair:
    enabled: true
  keelson:nodeGroups:
    workers:
      machineType: m6i.large
      minSize: 2
      maxSize: 4
