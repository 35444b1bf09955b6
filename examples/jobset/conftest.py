"""A stack of one's own. Its operator runs from its Deployment, on embedded as on kind."""

from pytest_rayk8s import Component, Stack, register_stack

JOBSET = Component(
    "my-jobset",
    "v0.13.0",
    module="sigs.k8s.io/jobset",
    kustomize="config/default",
    image="registry.k8s.io/jobset/jobset",
    manages=["jobset.x-k8s.io/JobSet"],
    probe={"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "spec": {}},
)

register_stack(Stack("jobset", [JOBSET]))
