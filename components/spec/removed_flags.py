"""Lists the control plane's flags that no supported release has, but that old guides still use."""

_REMOVE = "remove it"
_REMOVED = {
    "basic-auth-file": (19, "use access.oidc"),
    "kubelet-https": (22, _REMOVE),
    "address insecure-bind-address insecure-port port": (24, "there is no insecure port, so remove it"),
    "target-ram-mb": (24, _REMOVE),
    "experimental-cluster-signing-duration": (25, "use cluster-signing-duration"),
    "service-account-api-audiences": (25, "use api-audiences"),
    "deleting-pods-burst deleting-pods-qps register-retry-count": (25, _REMOVE),
    "horizontal-pod-autoscaler-use-rest-clients": (22, _REMOVE),
    "policy-config-file policy-configmap policy-configmap-namespace use-legacy-policy-config": (
        23,
        "give a KubeSchedulerConfiguration in kubeScheduler.configFiles.config",
    ),
    "add-dir-header alsologtostderr log-backtrace-at log-dir log-file log-file-max-size logtostderr "
    "one-output skip-headers skip-log-headers stderrthreshold": (
        26,
        "logs go to standard error, so remove it",
    ),
    "pod-eviction-timeout": (27, "set the API server's default-unreachable-toleration-seconds"),
    "enable-taint-manager": (27, _REMOVE),
    "lock-object-name lock-object-namespace": (28, "use leader-elect-resource-name and -namespace"),
    "horizontal-pod-autoscaler-downscale-delay horizontal-pod-autoscaler-upscale-delay": (
        30,
        "use horizontal-pod-autoscaler-downscale-stabilization",
    ),
    "volume-host-allow-local-loopback volume-host-cidr-denylist": (31, _REMOVE),
}
# By flag: the minor release that removed it, and what to do instead.
REMOVED_FLAGS = {flag: fate for flags, fate in _REMOVED.items() for flag in flags.split()}
