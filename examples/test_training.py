"""A real training job, on a real Ray cluster."""

import re
from pathlib import Path

import pytest


@pytest.mark.rayk8s(containers=True)
def test_training(ray_cluster):
    job = ray_cluster.run("python train.py", working_dir=Path(__file__).parent / "jobs", env={"EPOCHS": "40"})
    # Ray adds notices of its own to the log, so the result may not be its last line.
    (accuracy,) = re.findall(r"accuracy (\d\.\d+)", job.logs())
    assert float(accuracy) > 0.9
