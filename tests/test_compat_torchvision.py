"""`accelerate` changes a model's speed and nothing else. The models are tiny, and seeded."""

import copy
import io
import pickle

import pytest
import torch
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator, DefaultBoxGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.keypoint_rcnn import KeypointRCNNPredictor
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.ops import MultiScaleRoIAlign

from tests.routes.onnx_runtime import export, session_for
from tests.support import torchscript
from torchops.compat.torchvision import accelerate
from torchops.compat.torchvision._batching import joined

CLASSES, CHANNELS = 5, 32
RESIZE = {"min_size": 96, "max_size": 160}


class Backbone(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.out_channels = CHANNELS
        self.fine = torch.nn.Conv2d(3, CHANNELS, 8, 8)
        self.coarse = torch.nn.Conv2d(CHANNELS, CHANNELS, 2, 2)

    def forward(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        fine = self.fine(images)
        return {"0": fine, "1": self.coarse(fine)}


def anchors(*ratios):
    return AnchorGenerator(((16,), (40,)), (ratios,) * 2)


def rcnn(kind, **options):
    return kind(
        Backbone(),
        rpn_anchor_generator=anchors(0.5, 1, 2),
        rpn_pre_nms_top_n_test=100,
        rpn_post_nms_top_n_train=50,
        box_roi_pool=MultiScaleRoIAlign(["0", "1"], 2, 2),
        box_head=TwoMLPHead(4 * CHANNELS, 32),
        box_predictor=FastRCNNPredictor(32, CLASSES),
        **RESIZE,
        **options,
    )


def ssd():
    backbone = Backbone()
    backbone.out_channels = [CHANNELS] * 2
    boxes = DefaultBoxGenerator([[2], [2]])
    return detection.ssd.SSD(backbone, boxes, (64, 64), CLASSES, topk_candidates=20)


def mask_parts():
    return {
        "mask_roi_pool": MultiScaleRoIAlign(["0", "1"], 4, 2),
        "mask_head": MaskRCNNHeads(CHANNELS, [8], 1),
        "mask_predictor": MaskRCNNPredictor(8, 8, CLASSES),
    }


BUILDERS = {
    # Its images have different numbers of proposals.
    "faster_rcnn": lambda: rcnn(detection.FasterRCNN, rpn_score_thresh=0.6),
    "mask_rcnn": lambda: rcnn(detection.MaskRCNN, rpn_post_nms_top_n_test=40, **mask_parts()),
    "keypoint_rcnn": lambda: rcnn(
        detection.KeypointRCNN,
        box_detections_per_img=16,
        keypoint_roi_pool=MultiScaleRoIAlign(["0", "1"], 3, 2),
        keypoint_head=torch.nn.Conv2d(CHANNELS, 8, 1),
        keypoint_predictor=KeypointRCNNPredictor(8, 2),
    ),
    "retinanet": lambda: detection.RetinaNet(
        Backbone(), CLASSES, anchor_generator=anchors(0.5, 2), topk_candidates=80, **RESIZE
    ),
    "fcos": lambda: detection.FCOS(
        Backbone(), CLASSES, anchor_generator=anchors(1), topk_candidates=80, **RESIZE
    ),
    "ssd": ssd,
}


def model_pair(name):
    """A model whose scores are well apart, unlike a fresh one's, and its accelerated copy."""
    model = BUILDERS[name]().eval()
    for weight in model.parameters():
        if weight.dim() > 1:
            torch.nn.init.normal_(weight, std=weight[0].numel() ** -0.5)
    if name == "retinanet":
        model.head.classification_head.cls_logits.bias.data.fill_(-1)
    if name == "fcos":
        model.head.classification_head.cls_logits.bias.data.fill_(-1)
        model.head.regression_head.bbox_reg.bias.data.fill_(1)
    return model, accelerate(copy.deepcopy(model))


def pictures(*sizes):
    """By default of sizes that need no resizing, which TorchScript would round differently."""
    return [torch.rand(3, *size) for size in sizes or [(96, 128), (120, 96), (96, 110)]]


def assert_same_detections(actual, expected, fewest=15):
    assert all(len(image["boxes"]) >= fewest for image in expected)
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-4)


each_model = pytest.mark.parametrize("name", BUILDERS)


@each_model
def test_detections_are_the_same(name, device):
    model, fast = (each.to(device) for each in model_pair(name))
    images = [image.to(device) for image in pictures()]
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        found = fast(images)
    calls = [event.name for event in profile.events()]
    # An R-CNN's second stage takes images one by one if they have different numbers of proposals.
    assert calls.count("detops::detect") in ((2, 1 + len(images)) if "rcnn" in name else (1,))
    assert "torchvision::nms" not in calls
    assert calls.count("detops::paste_masks_in_image") == len(images) * (name == "mask_rcnn")
    assert calls.count("detops::heatmaps_to_keypoints") == len(images) * (name == "keypoint_rcnn")
    assert_same_detections(found, model(images))


@each_model
def test_options_are_read_at_each_call(name):
    model, fast = model_pair(name)
    for each in (model, fast):
        getattr(each, "rpn", each).score_thresh = 1
    images = pictures()
    with torch.inference_mode():
        found = fast(images)
        assert_same_detections(found, model(images), fewest=0)
    assert not any(len(image["boxes"]) for image in found)


@each_model
@pytest.mark.parametrize("limit", [10**7, 10**9, None, -3])
def test_a_limit_costs_no_more_than_the_candidates(name, limit):
    model, fast = model_pair(name)
    for each in (model, fast):
        getattr(each, "roi_heads", each).detections_per_img = limit
        if "rcnn" in name:
            each.rpn._post_nms_top_n["testing"] = limit
    images = pictures((96, 128))
    with torch.profiler.profile(profile_memory=True) as profile:
        found = fast(images)
    used = [event.cpu_memory_usage for event in profile.events() if event.name == "detops::detect"]
    assert 0 < max(used) < 100_000
    assert_same_detections(found, model(images))


@pytest.mark.parametrize("name", ["faster_rcnn", "retinanet"])
@pytest.mark.torchscript
def test_a_trace_does_not_freeze_the_number_of_candidates(name):
    _, fast = model_pair(name)
    getattr(fast, "roi_heads", fast).detections_per_img = None
    fast.transform.min_size, fast.transform.max_size = (10**4,), 160
    fast.topk_candidates = 10**9
    traced = torch.jit.trace(OnePicture(fast), tuple(pictures((10, 160))), strict=False)
    images = pictures((160, 160))
    assert len(traced(*images)["boxes"]) == len(fast(images)[0]["boxes"]) > 500


def test_masks_and_keypoints_from_one_model():
    model, _ = model_pair("keypoint_rcnn")
    for name, part in mask_parts().items():
        setattr(model.roi_heads, name, part)
    images = pictures()
    found = accelerate(copy.deepcopy(model))(images)
    assert {"masks", "keypoints"} <= set(found[0])
    assert_same_detections(found, model(images))


@each_model
def test_losses_and_gradients_are_the_same(name):
    images = pictures((96, 128), (96, 128))
    target = {
        "boxes": torch.tensor([[10.0, 10, 50, 45], [60, 30, 80, 50]]),
        "labels": torch.tensor([1, 3]),
        "masks": torch.rand(2, 96, 128).round().byte(),
        "keypoints": torch.tensor([[[20.0, 20, 1], [30, 40, 1]], [[70, 35, 1], [0, 0, 0]]]),
    }
    results = []
    for model in model_pair(name):
        torch.manual_seed(1)
        losses = model.train()(images, [target, target])
        sum(losses.values()).backward()
        results.append((losses, {key: each.grad for key, each in model.named_parameters()}))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)


@each_model
def test_it_pickles_and_scripts(name):
    model, fast = model_pair(name)
    assert list(fast.state_dict()) == list(model.state_dict())
    images = pictures()
    expected = model(images)
    assert_same_detections(pickle.loads(pickle.dumps(fast))(images), expected)
    if not torchscript.AVAILABLE:
        return
    scripted = torch.jit.load(io.BytesIO(torch.jit.script(fast).save_to_buffer()))
    assert "detops::detect" in str(scripted.inlined_graph)
    assert_same_detections(scripted(images)[1], expected)


class OnePicture(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, image):
        return self.model([image])[0]


@each_model
def test_it_exports_to_onnx_without_dynamo(name):
    model, fast = model_pair(name)
    proto = export("legacy", OnePicture(fast), tuple(pictures((96, 128))), [{1: None, 2: None}])
    images = pictures((100, 150))
    expected = model(images)
    found = dict(zip(expected[0], session_for(proto)(*images), strict=True))
    assert_same_detections([found], expected)


@each_model
@pytest.mark.parametrize("strict", [False, True])
def test_it_passes_torch_export(name, strict):
    model, fast = model_pair(name)
    example = tuple(pictures((100, 150)))
    exported = torch.export.export(OnePicture(fast), example, strict=strict).module()
    images = pictures((100, 150))
    assert_same_detections([exported(*images)], model(images))


def test_a_custom_transform_stays():
    class OwnTransform(detection.transform.GeneralizedRCNNTransform):
        pass

    model = BUILDERS["mask_rcnn"]()
    model.transform.__class__ = OwnTransform
    assert type(accelerate(model).transform) is OwnTransform


class ShiftedAnchors(AnchorGenerator):
    def forward(self, *arguments):
        return [each + 3 * i for i, each in enumerate(super().forward(*arguments))]


def test_custom_anchors_and_distances_in_pixels():
    model, _ = model_pair("fcos")
    model.anchor_generator = ShiftedAnchors(((16,), (40,)), ((1,),) * 2)
    model.box_coder.normalize_by_size = False
    images = pictures()
    assert_same_detections(accelerate(copy.deepcopy(model))(images), model(images))


def test_only_the_given_instance_changes():
    model, fast = model_pair("faster_rcnn")
    assert accelerate(fast) is fast
    assert type(model.rpn) is detection.rpn.RegionProposalNetwork
    assert type(model.rpn).forward.__module__.startswith("torchvision")


def test_other_classes_are_refused_before_any_change():
    class OwnHeads(detection.roi_heads.RoIHeads):
        pass

    model = BUILDERS["faster_rcnn"]()
    model.roi_heads.__class__ = OwnHeads
    with pytest.raises(TypeError, match=r"got .*OwnHeads"):
        accelerate(model)
    assert type(model.rpn) is detection.rpn.RegionProposalNetwork
    with pytest.raises(TypeError, match="got Backbone"):
        accelerate(Backbone())


@pytest.mark.parametrize("route", torchscript.EAGER_AND_SCRIPTED)
def test_levels_are_joined_without_a_copy_only_if_they_were_split(route):
    whole = torch.rand(3, 10, 4)[1:]
    first, second, third = whole.split([5, 2, 3], 1)
    view = route(joined)([first, second, third], 1)
    assert view.is_set_to(whole)
    elsewhere = torch.rand(3, 10, 4)[1:, 5:7]
    for parts in ([first, third], [second, first], [first, elsewhere]):
        assert torch.equal(route(joined)(parts, 1), torch.cat(parts, 1))
