import pytest

from pytest_rayk8s import build


@pytest.mark.rayk8s(stack="jobset")
def test_both_trainers_finish(rayk8s):
    trainers = {"name": "trainers", "replicas": 2, "template": {"spec": build.job(["true"])["spec"]}}
    jobset = rayk8s.apply(
        {
            "apiVersion": "jobset.x-k8s.io/v1alpha2",
            "kind": "JobSet",
            "metadata": {"name": "training"},
            "spec": {"replicatedJobs": [trainers]},
        }
    )
    if rayk8s.platform.simulated:
        jobset.finish()
    assert len(jobset.wait().pods(role="trainers")) == 2
