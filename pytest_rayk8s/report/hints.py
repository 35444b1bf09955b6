"""One line of advice for each well-known cause. The first that matches is given."""

from __future__ import annotations

import re

from ..model import Verdict

_PULL = r"(?:ErrImagePull|ImagePullBackOff).*"
_HINTS = (
    (r"OOMKilled", "raise the container's memory limit, or use less memory"),
    (
        r"DiskPressure|disk-pressure|no space left on device|low on resource: ephemeral-storage",
        "the node's disk is nearly full: free some space, for instance with `docker system prune`",
    ),
    (
        r"MemoryPressure|low on resource: memory",
        "the node is out of memory: run less at once, or give it more",
    ),
    (
        r'no matches for kind \\?"(\w+)\\?" in version \\?"([^"\\]+)',
        r"install the CRD that serves \1 in \2 first",
    ),
    (
        r'forbidden: User \S+ cannot (\w+) resource \\?"([\w/]+)',
        r"give the operator's service account a role that may \1 \2",
    ),
    (r"InvalidImageName", "correct the image's name"),
    (
        _PULL + r"(?:429 |(?i:too ?many ?requests|rate.?limit))",
        "the registry limits anonymous pulls: platform.load_image() pulls with your login",
    ),
    (
        _PULL + r"x509",
        "the node does not trust the registry's certificate: platform.load_image() pulls with your engine",
    ),
    (
        _PULL + r"(?:no such host|dial tcp|server misbehaving)",
        "the node cannot reach the registry: check its name and the network, or use platform.load_image()",
    ),
    (
        _PULL + r"(?:\b50[0234] [A-Z]|connection reset)",
        "the registry is having trouble, and the kubelet will try again",
    ),
    (_PULL + r"no match for platform", "the image is not built for this node's processor"),
    (
        _PULL + r"(?:401 |403 |(?i:unauthorized|access denied))",
        "check the image's name; a private image needs imagePullSecrets, or platform.load_image()",
    ),
    (
        r"ErrImagePull|ImagePullBackOff|ErrImageNeverPull",
        "check the image's name; a local image needs platform.load_image() and no pull policy of Always",
    ),
    # An autoscaler is already seeing to it.
    (r"a node is on its way", ""),
    (
        r"asks for (\d+) (nvidia\.com/gpu)\b",
        r"no node has \1 \2 free; rayk8s.node(gpus=\1) adds a fake one that has",
    ),
    (
        r"Insufficient (\S+/[\w-]+)",
        r"no node has enough \1 free: check that name, and the node's device plugin",
    ),
    (r"Insufficient (cpu|memory)", r"request less \1, or add a node"),
    (r"untolerated taint", "add a toleration for the taint to the pod, or take the taint off the node"),
    (r"exceeded quota", "request less, or raise the namespace's ResourceQuota"),
    (r"maximum capacity", "it asks for more than its queue can ever give: request less, or raise the quota"),
    (r"LocalQueue \S+ doesn't exist", "correct the queue-name label, or make the queue with rayk8s.queue()"),
    (
        r"has made no Workload(?![\s\S]* logged: )",
        "check that Kueue is installed, with this kind among its integrations.frameworks",
    ),
    (r"violates PodSecurity", "set the securityContext that the namespace's Pod Security level asks for"),
    (r'serviceaccount "([^"]+)" not found', r"create the ServiceAccount \1 first"),
    (r'(secret|configmap) "([^"]+)" not found', r"create the \1 \2 first"),
    (r"ProbeCannotRun", "add that program to the image, or give the container probes of its own"),
    (r"executable file not found", "the image has no such program: check the container's command"),
    (r"No module named '([\w.]+)'", r"add \1 to the image, the working_dir or the runtime_env"),
    (
        r"no authentication token was found",
        "from 2.61 Ray needs a token: set authOptions.mode to token, or RAY_AUTH_MODE=disabled in each pod",
    ),
    (r"DashboardUnreachable", "check the head's dashboard-host and dashboard-port, and any NetworkPolicy"),
    (r"HeadUnreachable", "check the head's port and Service, the cluster's DNS, and any NetworkPolicy"),
    (
        r"has finished, but .* keeps the pod alive",
        "make the sidecar an init container with restartPolicy: Always, so that it is stopped",
    ),
    (r"liveness probe failed", "mend the liveness probe, or give a slow start a startupProbe"),
    (r"TemplateChanged", "KubeRay does not replace pods: use apply(..., recreate=True), or delete them"),
    (r"PersistentVolumeClaim", "check that the claim's StorageClass exists and has a provisioner"),
)


def hint_for(verdict: Verdict, log: str = "") -> str:
    kind = verdict.culprit.kind if verdict.culprit else ""
    text = f"{kind} {verdict.reason} {verdict.message}\n{log}"
    for pattern, advice in _HINTS:
        match = re.search(pattern, text)
        if match:
            return match.expand(advice)
    return ""
