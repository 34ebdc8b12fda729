"""Which device Ray's workers get, on clusters that are only described."""

from pathlib import Path

import pytest
import ray

from textmi import TextmiError
from textmi.jobs.ray_workers import on_ray, place_workers


@pytest.fixture
def cluster(monkeypatch):
    def describe(**resources):
        monkeypatch.setattr(ray, "is_initialized", lambda: True)
        monkeypatch.setattr(ray, "cluster_resources", lambda: resources)

    return describe


@pytest.mark.parametrize(
    ("device", "gpus", "expected"),
    [
        (None, 0, ("cpu", 12)),
        ("auto", 0, ("cpu", 12)),
        ("cpu", 4, ("cpu", 12)),
        ("cuda", 4, ("cuda", 4)),
        ("cuda:0", 1, ("cuda", 1)),
        ("mps", 1, ("mps", 1)),
    ],
)
def test_a_worker_for_each_core_or_each_gpu(cluster, device, gpus, expected):
    cluster(CPU=12.0, GPU=float(gpus))
    assert place_workers(device) == expected


@pytest.mark.parametrize(
    ("device", "gpus", "cause"),
    [
        ("cuda", 0, "Ray counts none"),
        ("mps", 0, "Ray counts none"),
        ("cuda:1", 2, "CUDA_VISIBLE_DEVICES"),
        ("cuda:0", 2, "CUDA_VISIBLE_DEVICES"),
    ],
)
def test_a_device_that_ray_cannot_give_is_refused_before_any_work(cluster, device, gpus, cause):
    cluster(CPU=12.0, **({"GPU": gpus} if gpus else {}))
    with pytest.raises(TextmiError, match=cause), on_ray(None, device, Path()):
        pytest.fail("the job began")
