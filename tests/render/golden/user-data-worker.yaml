#cloud-config
manage_etc_hosts: false
write_files:
- path: /etc/keelson/machine.json
  permissions: '0600'
  content: |
    {
      "cluster": "shop",
      "region": "eu-west-1",
      "bucket": "keelson-shop-3d0ef01476",
      "group": "nodes-web",
      "role": "worker",
      "architecture": "amd64",
      "etcd_version": null,
      "etcd_members": [],
      "etcd_remotes": {},
      "node": {
        "kubernetes_version": "1.34.3",
        "pause_image": "registry.k8s.io/pause:3.10.1",
        "name_by": "ip",
        "prefix_count": 7,
        "vpc_cidr": "10.0.0.0/16",
        "pulls_from_ecr": false,
        "containerd_version": null,
        "containerd": {},
        "registries": {}
      },
      "files_mirror": null,
      "ssm": false,
      "encrypts_secrets": false,
      "changes_in_place": false,
      "etcd_metrics": false
    }
- path: /etc/keelson/kubelet.yaml
  permissions: '0600'
  content: |
    apiVersion: kubelet.config.k8s.io/v1beta1
    kind: KubeletConfiguration
    authentication:
      anonymous:
        enabled: false
      webhook:
        enabled: true
      x509:
        clientCAFile: /etc/kubernetes/pki/ca.crt
    authorization:
      mode: Webhook
    cgroupDriver: systemd
    clusterDNS:
    - '100.64.0.10'
    clusterDomain: cluster.local
    containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
    evictionHard:
      imagefs.available: 15%
      imagefs.inodesFree: 5%
      memory.available: 100Mi
      nodefs.available: 10%
      nodefs.inodesFree: 5%
    kubeReserved:
      cpu: 70m
      memory: 512Mi
    maxPods: 110
    resolvConf: /run/systemd/resolve/resolv.conf
    rotateCertificates: true
    serverTLSBootstrap: true
    staticPodPath: /etc/kubernetes/manifests
    tlsCipherSuites:
    - TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256
    - TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256
    - TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384
    - TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384
- path: /etc/keelson/agent.sha256
  permissions: '0600'
  content: |
    AGENT-HASH  /opt/keelson-agent.pyz
- path: /etc/systemd/system/keelson-agent.service
  permissions: '0644'
  content: |
    [Unit]
    Description=Keelson's agent
    Wants=network-online.target
    After=network-online.target
    StartLimitIntervalSec=0
    [Service]
    ExecStartPre="aws" "s3" "cp" "--only-show-errors" "--region" "eu-west-1" "s3://keelson-shop-3d0ef01476/agent/AGENT-HASH.pyz" "/opt/keelson-agent.pyz"
    ExecStartPre="sha256sum" "--check" "--quiet" "/etc/keelson/agent.sha256"
    ExecStart="python3" "/opt/keelson-agent.pyz"
    Restart=always
    RestartSec=3
    StandardOutput=journal+console
    [Install]
    WantedBy=multi-user.target
runcmd:
- - systemctl
  - enable
  - --now
  - --no-block
  - keelson-agent.service
