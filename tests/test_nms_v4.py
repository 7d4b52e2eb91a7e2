import pytest
import torch

import torchops
from tests.reference import suppression as reference
from tests.support import scenes
from tests.support.calls import assert_identical, on


@pytest.mark.parametrize("shape", [scenes.clustered, scenes.grid, scenes.hostile])
@pytest.mark.parametrize("n, size", [(0, 3), (5, 0), (40, 100), (900, 30), (900, 900)])
@pytest.mark.parametrize("pad", [False, True])
def test_either_diagonal(device, shape, n, size, pad):
    given, scores = shape(n), scenes.spoiled(torch.rand(n))
    given = given.where(torch.rand(n, 2).repeat(1, 2) < 0.5, given.roll(2, 1))
    ordered = torch.cat([given[:, :2].minimum(given[:, 2:]), given[:, :2].maximum(given[:, 2:])], 1)
    keep = reference.nms(ordered, scores, 0.3, 0.1, size)
    expected = (
        torch.tensor(keep + [0] * (size - len(keep)) * pad).int(),
        torch.tensor(len(keep)).int(),
    )
    for thresholds in [(0.3, 0.1), (torch.tensor(0.3), torch.tensor([0.1]))]:
        assert_identical(
            on(device, torchops.nms_v4, given, scores, size, *thresholds, pad), expected
        )


def test_tensorflow_answers(device):
    for scene in scenes.golden("tensorflow"):
        boxes, scores = torch.tensor(scene["boxes"]), torch.tensor(scene["scores"])
        for case in scene["nms_v4"]:
            expected = case.pop("selected"), case.pop("valid")
            selected, valid = on(device, torchops.nms_v4, boxes, scores, **case)
            assert (selected.tolist(), valid.item()) == expected


def test_largest_int32_means_no_cap(device):
    selected, _ = on(device, torchops.nms_v4, scenes.disjoint(3), torch.ones(3), 2**31 - 1, 0.5, 0)
    assert selected.tolist() == [0, 1, 2]
