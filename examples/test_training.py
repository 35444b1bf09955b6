"""A real training job, on a real Ray cluster."""

from pathlib import Path

import pytest


@pytest.mark.rayk8s(containers=True)
def test_training(ray_cluster):
    job = ray_cluster.run("python train.py", working_dir=Path(__file__).parent / "jobs", env={"EPOCHS": "40"})
    assert float(job.logs().rpartition("accuracy")[2]) > 0.9
