"""Preemption, borrowing and waitForPodsReady, with the real Kueue."""

import pytest

from pytest_rayk8s import build

pytestmark = pytest.mark.rayk8s(stack="kueue")
FOREVER = ["sleep", "infinity"]


def test_urgent_job_preempts(rayk8s):
    queue = rayk8s.queue(cpu="100m", preemption={"withinClusterQueue": "LowerPriority"})
    routine = rayk8s.apply(build.job(FOREVER, queue=queue, priority=10)).wait_ready()

    urgent = rayk8s.apply(build.job(FOREVER, queue=queue, priority=100)).wait_ready()
    routine.wait("queued")
    assert routine.workload.events("Preempted", wait=True)

    urgent.delete()
    routine.wait_ready()


def test_team_borrows_until_the_owner_needs_its_quota(rayk8s):
    research = rayk8s.queue("research", cpu="100m", cohort="company")
    production = rayk8s.queue(
        "production", cpu="100m", cohort="company", preemption={"reclaimWithinCohort": "Any"}
    )
    experiment = rayk8s.apply(build.job(FOREVER, cpu="200m", queue=research)).wait_ready()

    rayk8s.apply(build.job(FOREVER, cpu="100m", queue=production)).wait_ready()
    experiment.wait("queued")


@pytest.mark.rayk8s(configure={"kueue": {"config": {"waitForPodsReady": {"timeout": "3s"}}}})
def test_job_that_starts_too_slowly_loses_its_quota(rayk8s):
    job = build.job(FOREVER, queue=rayk8s.queue())
    [container] = job["spec"]["template"]["spec"]["containers"]
    container["readinessProbe"] = {"exec": {"command": ["false"]}}

    if rayk8s.platform.simulated:
        # Simulated pods run no probes, so they are held back instead.
        with rayk8s.hold("readiness"):
            evictions = rayk8s.apply(job).workload.events("EvictedDueToPodsReadyTimeout", wait=True)
    else:
        evictions = rayk8s.apply(job).workload.events("EvictedDueToPodsReadyTimeout", wait=True)
    assert "PodsReady timeout" in evictions[0].message
