"""One line of advice for each well-known cause."""

from __future__ import annotations

import re

from ..model import Verdict

_HINTS = (
    (r"OOMKilled", "raise the container's memory limit, or use less memory"),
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
        r"ErrImagePull|ImagePullBackOff|ErrImageNeverPull",
        "check the image's name; a local image needs platform.load_image() and no pull policy of Always",
    ),
    (r"Insufficient (\S+/gpu)", r"no node has a free \1; rayk8s.node(gpus=1) adds a fake one"),
    (r"Insufficient (cpu|memory)", r"request less \1, or add a node"),
    (r"untolerated taint", "add a toleration for the taint to the pod, or take the taint off the node"),
    (r"exceeded quota", "request less, or raise the namespace's ResourceQuota"),
    (r"maximum capacity", "it asks for more than its queue can ever give: request less, or raise the quota"),
    (r"LocalQueue \S+ doesn't exist", "correct the queue-name label, or make the queue with rayk8s.queue()"),
    (r"violates PodSecurity", "set the securityContext that the namespace's Pod Security level asks for"),
    (r'serviceaccount "([^"]+)" not found', r"create the ServiceAccount \1 first"),
    (r'(secret|configmap) "([^"]+)" not found', r"create the \1 \2 first"),
    (r"executable file not found", "the image has no such program: check the container's command"),
    (r"No module named '([\w.]+)'", r"add \1 to the image, the working_dir or the runtime_env"),
    (r"liveness probe failed", "mend the liveness probe, or give a slow start a startupProbe"),
    (r"TemplateChanged", "KubeRay does not replace pods: use apply(..., recreate=True), or delete them"),
    (r"PersistentVolumeClaim", "check that the claim's StorageClass exists and has a provisioner"),
)


def hint_for(verdict: Verdict, log: str = "") -> str:
    text = f"{verdict.reason} {verdict.message}\n{log}"
    for pattern, advice in _HINTS:
        if match := re.search(pattern, text):
            return match.expand(advice)
    return ""
