"""Says what a running node needs in order to take a new value of each KubeletConfiguration field.

A field that is not listed replaces the machine.
"""

from ..models.effects import Action


def _fields(names: str) -> frozenset[str]:
    return frozenset(names.split())


_READ_AT_START = _fields("""
    authentication authorization configMapAndSecretChangeDetectionStrategy containerLogMaxFiles
    containerLogMaxSize containerLogMaxWorkers containerLogMonitorInterval contentType
    cpuManagerReconcilePeriod crashLoopBackOff enableContentionProfiling enableDebugFlagsHandler
    enableDebuggingHandlers enableProfilingHandler enableSystemLogHandler enableSystemLogQuery eventBurst
    eventRecordQPS evictionMaxPodGracePeriod evictionMinimumReclaim evictionPressureTransitionPeriod
    evictionSoft evictionSoftGracePeriod failCgroupV1 failSwapOn fileCheckFrequency hairpinMode
    healthzBindAddress healthzPort httpCheckFrequency imageGCHighThresholdPercent imageGCLowThresholdPercent
    imageMaximumGCAge imageMinimumGCAge imagePullCredentialsVerificationPolicy iptablesDropBit
    iptablesMasqueradeBit kernelMemcgNotification kubeAPIBurst kubeAPIQPS logging maxOpenFiles
    maxParallelImagePulls mergeDefaultEvictionSettings nodeLeaseDurationSeconds nodeStatusMaxImages
    nodeStatusReportFrequency nodeStatusUpdateFrequency oomScoreAdj preloadedImagesVerificationAllowlist
    protectKernelDefaults readOnlyPort registryBurst registryPullQPS runtimeRequestTimeout
    serializeImagePulls showHiddenMetricsForVersion shutdownGracePeriod shutdownGracePeriodByPodPriority
    shutdownGracePeriodCriticalPods staticPodURL staticPodURLHeader streamingConnectionIdleTimeout
    syncFrequency tlsCipherSuites tlsCurvePreferences tlsMinVersion tracing volumeStatsAggPeriod
""")
# A kubelet that starts admits its pods again, and fails those for which these leave no room.
SETS_ROOM = _fields("evictionHard kubeReserved maxPods podsPerCore systemReserved")
# Running pods hold what these decide, or might no longer be admitted.
_HELD_BY_PODS = _fields("""
    allowedUnsafeSysctls cpuManagerPolicy cpuManagerPolicyOptions enableControllerAttachDetach
    localStorageCapacityIsolation memoryManagerPolicy reservedMemory reservedSystemCPUs volumePluginDir
""")
# These shape a pod as it starts, so the DaemonSets' pods, which a drain leaves, must start anew too.
FOR_NEW_PODS = _fields("""
    clusterDNS cpuCFSQuota cpuCFSQuotaPeriod memoryReservationPolicy memorySwap memoryThrottlingFactor
    podPidsLimit resolvConf seccompDefault singleProcessOOMKill userNamespaces
""")
# These leave cgroups, rules or placements in the kernel, which the kubelet never takes back.
_LEFT_IN_THE_KERNEL = _fields("""
    cgroupRoot cgroupsPerQOS enforceNodeAllocatable kubeReservedCgroup kubeletCgroups makeIPTablesUtilChains
    qosReserved systemCgroups systemReservedCgroup topologyManagerPolicy topologyManagerPolicyOptions
    topologyManagerScope
""")

ACTIONS = {
    **dict.fromkeys(_READ_AT_START | SETS_ROOM, Action.RESTART),
    **dict.fromkeys(_HELD_BY_PODS | FOR_NEW_PODS, Action.DRAIN_AND_RESTART),
    **dict.fromkeys(_LEFT_IN_THE_KERNEL, Action.REBOOT),
    # No rule holds for every gate, the agent looks for logs where they were, and the others change the job.
    **dict.fromkeys(
        _fields("clusterDomain featureGates imageServiceEndpoint podLogsDir runOnce"), Action.REPLACE
    ),
}
