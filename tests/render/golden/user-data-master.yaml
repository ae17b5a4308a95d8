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
      "group": "master-0",
      "role": "master",
      "architecture": "amd64",
      "etcd_version": "3.5.33",
      "etcd_members": [
        "main"
      ],
      "etcd_remotes": {
        "events": [
          "etcd-events-0"
        ]
      },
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
      "encrypts_secrets": true,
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
- path: /etc/keelson/kubeadm.yaml
  permissions: '0600'
  content: |
    apiVersion: kubeadm.k8s.io/v1beta4
    kind: ClusterConfiguration
    clusterName: shop
    kubernetesVersion: v1.34.3
    networking:
      serviceSubnet: 100.64.0.0/16
      dnsDomain: cluster.local
    etcd:
      external:
        endpoints:
        - https://127.0.0.1:2379
        caFile: /etc/kubernetes/pki/etcd/ca.crt
        certFile: /etc/kubernetes/pki/apiserver-etcd-client.crt
        keyFile: /etc/kubernetes/pki/apiserver-etcd-client.key
    apiServer:
      extraArgs:
      - name: enable-admission-plugins
        value: NodeRestriction
      - name: encryption-provider-config
        value: /etc/kubernetes/pki/encryption.json
      - name: etcd-servers-overrides
        value: /events#https://etcd-events-0.etcd.keelson.internal:2381
      - name: kubelet-certificate-authority
        value: /etc/kubernetes/pki/ca.crt
      - name: profiling
        value: 'false'
      - name: service-account-issuer
        value: https://keelson-shop-3d0ef01476-oidc.s3.eu-west-1.amazonaws.com
      - name: shutdown-delay-duration
        value: 40s
      - name: shutdown-watch-termination-grace-period
        value: 5s
      - name: tls-cipher-suites
        value: TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384
    controllerManager:
      extraArgs:
      - name: profiling
        value: 'false'
    scheduler:
      extraArgs:
      - name: profiling
        value: 'false'
      extraVolumes:
      - name: identity
        hostPath: /etc/kubernetes/pki/scheduler
        mountPath: /etc/kubernetes/pki/scheduler
        readOnly: true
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
