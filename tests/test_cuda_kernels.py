"""The edges of the CUDA engine: warps, tiles, sort runs, batches and teams.

The CPU kernels give the expected answers. Each test runs under emulation, and on a GPU if there
is one.
"""

import contextlib

import pytest
import torch

import torchops
from tests.support import scenes
from tests.support.calls import assert_identical, on
from tests.support.emulator import emulating

EDGES = [0, 1, 31, 32, 33, 255, 256, 257, 511, 513, 1023, 1024, 1025, 2047, 2048, 2049, 4097]
detect = torch.ops.detops.detect


@pytest.fixture(params=["emulated", "cuda"])
def check(request):
    emulated = request.param == "emulated"
    device = "cpu" if emulated else request.getfixturevalue("cuda")

    def same_as_cpu(function, *args, **kwargs):
        with emulating() if emulated else contextlib.nullcontext():
            result = on(device, function, *args, **kwargs)
        assert_identical(result, function(*args, **kwargs))

    return same_as_cpu


@pytest.mark.parametrize("n", EDGES)
@pytest.mark.parametrize("dtype", [torch.float, torch.double])
def test_greedy(check, n, dtype):
    boxes, scores = scenes.clustered(n).to(dtype), scenes.tied_scores(n).to(dtype)
    check(torchops.nms, boxes, scores, 0.5)
    check(torchops.merge_boxes, boxes, scores, 0.3, torch.randint(3, [n]))
    check(torchops.nms_v4, boxes, scores, n // 9, 0.5, 0.2, True)


@pytest.mark.parametrize("n", [255, 256, 257, 700])
def test_rotated(check, n):
    check(torchops.nms_rotated, scenes.rotated(n), torch.rand(n), 0.3, torch.randint(2, [n]))


def test_a_chain_in_which_each_box_waits_for_the_last(check):
    left = torch.arange(1100.0)
    boxes = torch.stack([left, left * 0, left + 4, left * 0 + 1], dim=1)
    check(torchops.nms_match, boxes, -left, 0.5)


@pytest.mark.parametrize("n", [1, 33, 256, 257, 1024, 1025, 1600])
@pytest.mark.parametrize("cap", [None, 40])
def test_soft(check, n, cap):
    boxes, scores = scenes.clustered(n), scenes.tied_scores(n)
    check(torchops.soft_nms, boxes, scores, min_score=0.3, max_output=cap)


@pytest.mark.parametrize("method", ["hard", "linear"])
@pytest.mark.parametrize("images", [1, 3])
def test_a_cap_that_takes_many_batches_to_reach(check, method, images):
    boxes = torch.cat([scenes.pile(2900), scenes.disjoint(100) + 500]).expand(images, -1, -1)
    scores = torch.rand(images, 3000, 2) / 10 + 0.8
    scores[:, 2900:] -= 0.3
    check(detect, boxes, scores, 0.3, 0.1, 20, method=method)


@pytest.mark.parametrize("scope", ["image", "level", "class"])
@pytest.mark.parametrize("top_k", [1, 511, 512, 513])
def test_quotas_that_run_out_within_a_tile(check, scope, top_k):
    boxes, scores = scenes.clustered(1500)[None], torch.rand(1, 1500, 3)
    options = {"top_k": top_k, "top_k_per": scope, "level_sizes": torch.tensor([1200, 0, 300])}
    check(detect, boxes, scores, 0.5, None, 600, max_per_class=190, **options)


def test_more_images_than_teams_and_more_settings_than_one_upload(check):
    boxes, scores = scenes.clustered(150 * 20).view(150, 20, 4), torch.rand(150, 20, 2)
    sizes = torch.randint(100, 300, [150, 2])
    check(lambda *inputs: detect(*inputs, 0.5, 0.3, 9, image_size=sizes), boxes, scores)


def test_large_images_take_turns_on_the_whole_grid(check):
    boxes, scores = scenes.clustered(2 * 2100).view(2, 2100, 4), torch.rand(2, 2100, 1)
    check(torchops.multiclass_nms, boxes, scores, 0.5, None, 2100, max_per_class=700)


@pytest.mark.parametrize("rows, columns", [(1, 1), (257, 3), (33, 255), (32, 256), (31, 257)])
def test_pairwise_tiles(check, rows, columns):
    check(torchops.box_iou, scenes.grid(2 * rows).view(2, rows, 4), scenes.grid(columns))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.int32])
@pytest.mark.parametrize("factor", [2, 3, 4, 8])
@pytest.mark.parametrize("offset", [0, 1])
def test_shuffles_in_packets_and_unaligned(check, dtype, factor, offset):
    values = torch.randint(256, [offset + 6 * factor**2 * 5 * 48], dtype=dtype)[offset:]
    check(torchops.pixel_shuffle, values.view(2, 3 * factor**2, 5, 48), factor)
    check(torchops.pixel_unshuffle, values.view(2, 3, 5 * factor, 48 * factor), factor)
