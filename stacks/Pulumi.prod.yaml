# yaml-language-server: $schema=../stack.schema.json

# Private subnets behind a public load balancer, with etcd and API servers on machines of their own.
# It has the hardening of docs/security.md, and every add-on.
config:
  aws:region: eu-west-1
  keelson:kubernetesVersion: 1.34.10
  keelson:containerdVersion: 2.1.9
  keelson:deletionProtection: true
  keelson:network:
    topology: private
  keelson:api:
    dns: public
    zone: example.com # a hosted zone that you own
    publicName: api.prod.example.com
    requestCertificate: true
  keelson:masters:
    count: 3
  keelson:apiServers:
    count: 2
  keelson:etcd:
    main: {placement: dedicated, members: 3}
    events: {enabled: true, placement: dedicated, members: 3}
  keelson:mirrors:
    keepInBucket: true
  keelson:updates:
    inPlace: true
  keelson:repair:
    enabled: true
  keelson:backups:
    versioned: true
    # copyTo: s3://shop-dr # a bucket of yours in another region or account
  keelson:monitoring:
    cloudWatch: true
    # alarmTopicArn: arn:aws:sns:eu-west-1:111122223333:on-call
  keelson:nodeGroups:
    general:
      machineType: m6i.xlarge
      minSize: 2
      maxSize: 20
    batch:
      machineType: c6i.2xlarge
      otherMachineTypes: [c6a.2xlarge, c7i.2xlarge]
      spot: {enabled: true}
      minSize: 1
      maxSize: 10
      labels:
        example.com/workload: batch
      taints: ["example.com/workload=batch:NoSchedule"]
  keelson:addons:
    cloudController: {enabled: true}
    ebsCsi: {enabled: true}
    clusterAutoscaler: {enabled: true}
    metricsServer: {enabled: true}
    networkPolicy: {enabled: true}
  keelson:access:
    ssm: true
  keelson:security:
    encryptSecrets: true
    auditLog: {enabled: true, keepInBucket: true}
    # kmsKeyArn: arn:aws:kms:eu-west-1:111122223333:key/... # a key of your own; only before the first `up`
  keelson:kubeApiServer:
    extraArgs:
      enable-admission-plugins: DenyServiceExternalIPs
      service-account-extend-token-expiration: "false"
  keelson:kubelet:
    podPidsLimit: 4096
    seccompDefault: true
