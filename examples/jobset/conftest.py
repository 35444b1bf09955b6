"""A stack of one's own, written as the built-in ones are."""

from pytest_rayk8s import Component, Local, Stack, register_stack


def run_locally(local: Local) -> list[str]:
    configuration = {
        "apiVersion": "config.jobset.x-k8s.io/v1alpha1",
        "kind": "Configuration",
        "internalCertManagement": {"enable": False},
        "webhook": local.webhook,
    }
    return [
        f"--config={local.write('config.yaml', configuration)}",
        f"--health-probe-bind-address={local.health_address}",
        "--metrics-bind-address=0",
        "--leader-elect=false",
    ]


JOBSET = Component(
    "jobset",
    "v0.11.1",
    module="sigs.k8s.io/jobset",
    kustomize="config/default",
    image="registry.k8s.io/jobset/jobset",
    manages=["jobset.x-k8s.io/JobSet"],
    probe={"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "spec": {}},
    local=run_locally,
)

register_stack(Stack("jobset", [JOBSET]))
