"""Logistic regression by gradient descent, with each shard's gradient worked out by a Ray task."""

import math
import os
import random

import ray


def make_shard(seed, size=200):
    generator = random.Random(seed)
    points = [(generator.gauss(0, 1), generator.gauss(0, 1), 1.0) for _ in range(size)]
    return [(point, float(2 * point[0] - point[1] + 0.5 > 0)) for point in points]


def predict(weights, point):
    return 1 / (1 + math.exp(-sum(w * x for w, x in zip(weights, point, strict=True))))


@ray.remote
def gradient(weights, shard):
    return [sum((predict(weights, x) - y) * x[i] for x, y in shard) / len(shard) for i in range(3)]


ray.init()
shards = [ray.put(make_shard(seed)) for seed in range(4)]
weights = [0.0, 0.0, 0.0]
for _ in range(int(os.environ.get("EPOCHS", "30"))):
    parts = ray.get([gradient.remote(weights, shard) for shard in shards])
    weights = [w - sum(part[i] for part in parts) / len(parts) for i, w in enumerate(weights)]

held_out = make_shard(seed=99)
print(f"accuracy {sum(round(predict(weights, x)) == y for x, y in held_out) / len(held_out):.2f}")
