"""The kinds that are ready by existing, unless they have a rule. Anyone may end a group in `.k8s.io`."""

#: The groups that Kubernetes itself serves.
KUBERNETES_GROUPS = {
    "",
    "apps",
    "autoscaling",
    "batch",
    "policy",
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
}

#: Plain configuration in other groups.
CONFIGURATION = {
    "autoscaling.k8s.io": ("VerticalPodAutoscaler", "VerticalPodAutoscalerCheckpoint"),
    "gateway.networking.k8s.io": ("GatewayClass", "GRPCRoute", "HTTPRoute", "ReferenceGrant"),
    "ibm.com": ("QuotaSubtree",),
    "kueue.x-k8s.io": ("Cohort", "ResourceFlavor", "Topology", "WorkloadPriorityClass"),
    "mcad.ibm.com": ("SchedulingSpec",),
    "monitoring.coreos.com": ("PodMonitor", "PrometheusRule", "ServiceMonitor"),
    "operators.coreos.com": ("OperatorCondition", "OperatorGroup"),
    "quota.codeflare.dev": ("QuotaSubtree",),
    "route.openshift.io": ("Route",),
    "scheduling.sigs.k8s.io": ("PodGroup",),
    "scheduling.volcano.sh": ("PodGroup",),
    "scheduling.x-k8s.io": ("PodGroup",),
    "snapshot.storage.k8s.io": ("VolumeSnapshotClass",),
    "trainer.kubeflow.org": ("ClusterTrainingRuntime", "TrainingRuntime"),
    "workload.codeflare.dev": ("SchedulingSpec",),
}
