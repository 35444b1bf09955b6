"""A small classifier, trained on two or more nodes. Each makes its own share of the data."""

import os

import torch
from torch import distributed, nn


def make_data(seed, size=512):
    points = torch.randn(size, 2, generator=torch.Generator().manual_seed(seed))
    return points, (2 * points[:, :1] - points[:, 1:] + 0.5 > 0).float()


distributed.init_process_group("gloo")
rank = distributed.get_rank()
model = nn.parallel.DistributedDataParallel(nn.Linear(2, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
points, labels = make_data(seed=rank)

for step in range(100):
    if step == 10 and os.environ.get("BAD_RANK") == str(rank):
        raise ValueError("the shard is corrupt")
    optimizer.zero_grad()
    nn.functional.binary_cross_entropy_with_logits(model(points), labels).backward()
    optimizer.step()

points, labels = make_data(seed=99)
accuracy = ((model.module(points) > 0) == labels).float().mean()
print(f"rank {rank} of {distributed.get_world_size()}: accuracy {accuracy:.2f}")
distributed.destroy_process_group()
