"""Real PyTorch on two nodes, under Kubeflow Trainer and under the training operator."""

from pathlib import Path

import pytest

from pytest_rayk8s import WorkloadError, build

pytestmark = pytest.mark.rayk8s(containers=True)

# Your own image would hold the script. Here it travels in the command.
SCRIPT = (Path(__file__).parent / "jobs/train_torch.py").read_text()
TRAIN = ["torchrun", "--no-python", "python", "-c", SCRIPT]
BUILDERS = [build.train_job, build.pytorch_job]


@pytest.mark.rayk8s(stack="kueue+trainer+pytorch")
@pytest.mark.parametrize("builder", BUILDERS)
@pytest.mark.parametrize("queued", [False, True], ids=["at_once", "queued"])
def test_two_nodes_learn_together(rayk8s, builder, queued):
    queue = rayk8s.queue(cpu=1) if queued else None
    job = rayk8s.apply(builder(TRAIN, queue=queue)).wait()
    report = job.logs(rank=1).partition("rank 1 of 2: accuracy ")[2]
    assert float(report.split()[0]) > 0.9
    assert len(rayk8s.list("workloads")) == (1 if queued else 0)


@pytest.mark.rayk8s(stack="kueue+trainer+pytorch")
@pytest.mark.parametrize("builder", BUILDERS)
def test_the_rank_that_raised_is_named(rayk8s, builder):
    job = rayk8s.apply(builder(TRAIN, env={"BAD_RANK": "1"}))
    with pytest.raises(WorkloadError, match=r"node rank 1.*ValueError: the shard is corrupt"):
        job.wait()
