import math

import pytest
import torch
from torchvision.models.detection._utils import BoxCoder

import torchops
from tests.reference import coding as reference
from tests.support import scenes
from tests.support.calls import assert_identical, on

WEIGHTS = (10.0, 8.0, 5.0, 4.0)
SIZES = [(0, 2), (1, 1), (3, 1), (9, 1), (257, 1), (100, 3), (11, 91), (2, 300), (5, 0), (9000, 2)]


def assert_close(actual, expected):
    # A corner is a difference, so its error follows the size of the box.
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=2e-3, equal_nan=True)


@pytest.mark.parametrize("n, classes", SIZES)
@pytest.mark.parametrize("weights", [(1.0, 1.0, 1.0, 1.0), WEIGHTS])
@pytest.mark.parametrize("dtype", [torch.float, torch.double])
def test_as_box_coder(device, n, classes, weights, dtype):
    boxes, deltas = scenes.clustered(n).to(dtype), torch.randn(n, 4 * classes, dtype=dtype) * 2
    decoded = on(device, torchops.decode_boxes, boxes, deltas, weights)
    assert_close(decoded, BoxCoder(weights).decode_single(deltas, boxes))
    targets = scenes.clustered(n * classes).to(dtype)
    encoded = on(device, torchops.encode_boxes, boxes, targets.view(n, 4 * classes), weights)
    expected = BoxCoder(weights).encode_single(targets, boxes.repeat_interleave(classes, 0))
    torch.testing.assert_close(encoded, expected.view(n, 4 * classes))


def test_growth_is_accurate_over_the_whole_range(device):
    growth = torch.cat([torch.linspace(-110, 88, 40_000), torch.randn(40_000)]).view(-1, 2)
    boxes = torch.tensor([-0.5, -0.5, 0.5, 0.5]).expand(len(growth), 4)
    deltas = torch.cat([torch.zeros_like(growth), growth], dim=1)
    reach = on(device, torchops.decode_boxes, boxes, deltas, bbox_xform_clip=math.inf)[:, 2:]
    torch.testing.assert_close(reach.double(), growth.double().exp() / 2, rtol=2**-22, atol=2**-148)


def test_encoded_growth_is_accurate_over_the_whole_range(device):
    sizes = torch.cat([torch.linspace(-103, 88, 40_000), torch.randn(40_000) / 4]).exp()
    sizes = scenes.spoiled(sizes, 0.01).view(-1, 2)
    boxes = torch.tensor([0.0, 0, 1, 1]).expand(len(sizes), 4)
    targets = torch.cat([torch.zeros_like(sizes), sizes], dim=1)
    growth = on(device, torchops.encode_boxes, boxes, targets)[:, 2:]
    expected = sizes.double().log()
    torch.testing.assert_close(growth.double(), expected, rtol=2**-22, atol=0, equal_nan=True)


def test_awkward_values_as_in_eager_code(device):
    boxes, deltas = scenes.spoiled(scenes.clustered(500), 0.02), scenes.spoiled(torch.randn(500, 8))
    expected = reference.decode(boxes, deltas)
    assert_close(on(device, torchops.decode_boxes, boxes, deltas), expected)
    clipped = on(device, torchops.decode_boxes, boxes, deltas, image_size=(50, 70))
    assert_close(clipped, reference.clip(expected, (50, 70)))


def test_sizes_per_image(device):
    boxes, deltas = scenes.clustered(70) + 100, torch.randn(3, 2, 70, 8)
    sizes = torch.tensor([[20, 30], [60, 40], [45, 100]])
    expected = torch.stack(
        [reference.clip(reference.decode(boxes, d), s) for d, s in zip(deltas, sizes, strict=True)]
    )
    assert_close(on(device, torchops.decode_boxes, boxes, deltas, image_size=sizes), expected)
    on_cpu = torchops.decode_boxes(boxes.to(device), deltas.to(device), image_size=sizes.float())
    assert_close(on_cpu.cpu(), expected)


@pytest.mark.parametrize(
    "box_type, delta_type, computed, returned",
    [
        (torch.half, torch.half, torch.float, torch.half),
        (torch.bfloat16, torch.bfloat16, torch.float, torch.bfloat16),
        (torch.half, torch.bfloat16, torch.float, torch.float),
        (torch.float, torch.half, torch.float, torch.float),
        (torch.float, torch.double, torch.double, torch.double),
        (torch.int64, torch.float, torch.double, torch.float),
        (torch.int16, torch.half, torch.float, torch.half),
        (torch.int32, torch.int8, torch.double, torch.double),
    ],
)
def test_dtypes_and_strides(device, box_type, delta_type, computed, returned):
    boxes, deltas = scenes.clustered(301).to(box_type), torch.randn(2, 301, 12).to(delta_type)
    expected = on(device, torchops.decode_boxes, boxes.to(computed), deltas.to(computed)).to(
        returned
    )
    for pair in [(boxes, deltas), *zip(scenes.layouts(boxes), scenes.layouts(deltas), strict=True)]:
        assert_identical(on(device, torchops.decode_boxes, *pair), expected)


def test_narrow_deltas_do_not_round_the_boxes(device):
    box = torch.tensor([[1001.0, 1001, 1003, 1003]])
    assert_identical(on(device, torchops.decode_boxes, box, torch.zeros(1, 4).bfloat16()), box)


def test_arm_compute_answers(device):
    for case in scenes.golden("arm_compute"):
        boxes, deltas, expected = (
            torch.tensor(case.pop(name)) for name in ("boxes", "deltas", "out")
        )
        result = on(device, torchops.bbox_transform, boxes, deltas, **case)
        torch.testing.assert_close(result, expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize("scale", [1.0, 0.75, 2.0])
@pytest.mark.parametrize("apply_scale", [False, True])
@pytest.mark.parametrize("correct", [False, True])
def test_bbox_transform(device, scale, apply_scale, correct):
    arguments = scenes.clustered(130) + 100, torch.randn(130, 12), (81, 103), scale, apply_scale
    arguments += (WEIGHTS, correct, 0.2)
    assert_close(
        on(device, torchops.bbox_transform, *arguments), reference.bbox_transform(*arguments)
    )


@pytest.mark.parametrize(
    "step, zero, size", [(0.125, 0, 900), (0.3, 500, 900), (0.01, 60_000, 10**6)]
)
def test_quantized_is_the_float_transform_rounded(device, step, zero, size):
    corner = torch.randint(4000, [300, 2]) + zero
    boxes = torch.cat([corner, corner + torch.randint(1500, [300, 2])], 1)
    deltas, rest = torch.randint(256, [300, 8]), ((size, size), 2.0, True, WEIGHTS, True)
    exact = on(device, torchops.bbox_transform, (boxes - zero) * step, (deltas - 128) * 0.1, *rest)
    expected = ((exact / step).double() + 0.5).floor().add(zero).clamp(0, 65535).to(torch.uint16)
    for stored in [boxes.to(torch.uint16), scenes.layouts(boxes.to(torch.uint16))[0]]:
        arguments = stored, deltas.to(torch.uint8), step, zero, 0.1, 128, *rest
        assert_identical(on(device, torchops.bbox_transform_quantized, *arguments), expected)


def test_quantized_halves_round_away_from_zero(device):
    boxes = torch.tensor([[0, 1, 0, 1]], dtype=torch.uint16)
    deltas = torch.tensor([[1, 1, 0, 0]], dtype=torch.uint8)  # Gives 0.5, 1.5, 1.5 and 2.5.
    result = on(device, torchops.bbox_transform_quantized, boxes, deltas, 1.0, 0, 0.5, 0, (9, 9))
    assert result.tolist() == [[1, 2, 2, 3]]


def test_quantized_just_under_a_half_rounds_down(device):
    boxes, deltas = torch.zeros(1, 4, dtype=torch.uint16), torch.zeros(1, 4, dtype=torch.uint8)
    scale = 0.5 - 2**-25  # The box comes out as 0, 0, 1 and 1 times this.
    arguments = boxes, deltas, 1.0, 0, 1.0, 0, (9, 9), scale, True
    assert on(device, torchops.bbox_transform_quantized, *arguments).tolist() == [[0, 0, 0, 0]]
