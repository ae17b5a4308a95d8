# What the shipped stacks leave out: the user's own VPC, key, certificate, security groups and policies.
config:
  aws:region: eu-west-1
  keelson:kubernetesVersion: 1.34.3
  keelson:deletionProtection: true
  keelson:tags: {Owner: platform}
  keelson:network:
    vpcId: vpc-0123abcd
    cidr: 10.0.0.0/16
    topology: private
    subnets:
      eu-west-1a: {id: subnet-0000000a, edgeId: subnet-0000001a}
      eu-west-1b: {id: subnet-0000000b, edgeId: subnet-0000001b}
      eu-west-1c: {id: subnet-0000000c, edgeId: subnet-0000001c}
  keelson:api:
    publicName: api.shop.example.com
    certificateArn: arn:aws:acm:eu-west-1:123456789012:certificate/11111111-2222-3333-4444-555555555555
    allowedCidrs: [203.0.113.0/24]
  keelson:masters:
    count: 3
    securityGroups: [sg-0000000b, sg-0000000a]
  keelson:nodeGroups:
    web:
      machineType: m7g.large
      maxSize: 3
      zones: [eu-west-1b]
      securityGroups: [sg-0000000c]
      iamPolicies: ["arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"]
      iamStatements: [{Effect: Allow, Action: "sqs:SendMessage", Resource: "*"}]
      tags: {Owner: web}
  keelson:iam:
    permissionsBoundary: arn:aws:iam::123456789012:policy/boundary
    pullFromEcr: true
    serviceAccounts:
      reader: {iamPolicies: ["arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"]}
  keelson:access:
    sshKeyName: ops
    sshCidrs: [10.8.0.0/16]
  keelson:addons:
    ebsCsi: {enabled: true}
  keelson:security:
    kmsKeyArn: arn:aws:kms:eu-west-1:123456789012:key/11111111-2222-3333-4444-555555555555
