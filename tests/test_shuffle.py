import pytest
import torch
import torch.nn.functional as F

import torchops
from tests.support import scenes
from tests.support.calls import on


def noise(*shape, dtype=torch.float):
    """Random bits, so that NaN payloads are checked too."""
    size = torch.empty(0, dtype=dtype).element_size()
    return torch.randint(256, [*shape[:-1], shape[-1] * size], dtype=torch.uint8).view(dtype)


def check(device, name, input, factor):
    def both(tensor):
        result, expected = getattr(torchops, name)(tensor, factor), getattr(F, name)(tensor, factor)
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        assert result.stride() == expected.stride()
        assert result.data_ptr() != tensor.data_ptr()
        return result, expected

    result, expected = on(device, both, input)
    assert torch.equal(result.flatten().view(torch.uint8), expected.flatten().view(torch.uint8))
    return result


@pytest.mark.parametrize(
    "dtype", [torch.uint8, torch.half, torch.float, torch.double, torch.cdouble]
)
@pytest.mark.parametrize("factor", [1, 2, 3, 4, 5, 8])
@pytest.mark.parametrize(
    "layout", [torch.contiguous_format, torch.channels_last], ids=["planar", "last"]
)
def test_as_torch(device, dtype, factor, layout):
    for channels, height, width in [
        (1, 3, 1),
        (2, 2, 15),
        (3, 17, 35),
        (3, 2, 7),
        (16, 1, 2),
        (21, 2, 3),
    ]:
        deep = noise(2, channels * factor**2, height, width, dtype=dtype).to(memory_format=layout)
        wide = check(device, "pixel_shuffle", deep, factor)
        check(device, "pixel_unshuffle", wide.contiguous(memory_format=layout), factor)


@pytest.mark.large
@pytest.mark.parametrize("dtype", [torch.uint8, torch.half, torch.float])
@pytest.mark.parametrize("factor", [2, 3, 4, 7, 8])
@pytest.mark.parametrize("channels", [1, 3, 7])
def test_pictures(device, dtype, factor, channels):
    for layout in (torch.contiguous_format, torch.channels_last):
        wide = noise(1, channels, 67 * factor, 203 * factor, dtype=dtype).to(memory_format=layout)
        check(device, "pixel_shuffle", check(device, "pixel_unshuffle", wide, factor), factor)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.half, torch.float])
@pytest.mark.parametrize("factor", [2, 3, 4, 8])
def test_narrow_rgb_pictures(device, dtype, factor):
    for width in range(1, 20):
        wide = noise(1, 3, 2 * factor, width * factor, dtype=dtype)
        wide = wide.to(memory_format=torch.channels_last)
        check(device, "pixel_shuffle", check(device, "pixel_unshuffle", wide, factor), factor)


@pytest.mark.parametrize("leading", [(), (2,), (2, 3), (1, 2, 1)])
def test_leading_dimensions_and_strides(device, leading):
    input = noise(*leading, 8, 4, 6)
    for layout in [*scenes.layouts(input), input[..., :1, :].expand(input.shape)]:
        check(device, "pixel_shuffle", layout, 2)
        check(device, "pixel_unshuffle", layout, 2)


def test_bool_and_lazy_conjugates(device):
    check(device, "pixel_shuffle", torch.rand(1, 4, 3, 20) < 0.5, 2)
    values = torch.randn(1, 4, 2, 2, dtype=torch.cfloat, device=device).conj()
    assert torch.equal(torchops.pixel_shuffle(values, 2), F.pixel_shuffle(values.resolve_conj(), 2))


def test_a_layout_that_torch_refuses(device):
    input = torch.rand(2, 3, 8, 4, 6)
    result = on(device, torchops.pixel_shuffle, input.to(memory_format=torch.channels_last_3d), 2)
    assert result.is_contiguous() and torch.equal(result, F.pixel_shuffle(input, 2))


def test_empty(device):
    assert on(device, torchops.pixel_shuffle, torch.empty(0, 8, 3, 5), 2).shape == (0, 2, 6, 10)
    assert on(device, torchops.pixel_unshuffle, torch.empty(0, 8, 4, 6), 2).shape == (0, 32, 2, 3)
    assert on(device, torchops.pixel_shuffle, torch.empty(0, 1, 1), 2**30).shape == (
        0,
        2**30,
        2**30,
    )
