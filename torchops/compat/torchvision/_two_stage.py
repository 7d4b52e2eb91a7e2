"""The two stages of an R-CNN, each with one `detect` call for the batch."""

import math

import torch
from torch import Tensor
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.roi_heads import RoIHeads
from torchvision.models.detection.rpn import RegionProposalNetwork

from torchops._arguments import size_tensor
from torchops.compat.torchvision._batching import anchor_batch, ragged_batches
from torchops.detection import Detections, to_dicts


def _by_anchor(maps: list[Tensor], values: int) -> Tensor:
    """Each level's `[B, A * values, H, W]` as one `[B, N, values]`, in a single copy."""
    cells = torch.cat([level.flatten(2).transpose(1, 2) for level in maps], 1)
    return cells.reshape(cells.shape[0], -1, values)


def _logit(probability: float) -> float:
    if probability <= 0 or probability >= 1:
        return math.inf if probability >= 1 else -math.inf
    return math.log(probability / (1 - probability))


class FastRegionProposalNetwork(RegionProposalNetwork):
    # The inherited forward decodes every anchor before it picks any.
    def forward(
        self,
        images: ImageList,
        features: dict[str, Tensor],
        targets: list[dict[str, Tensor]] | None = None,
    ) -> tuple[list[Tensor], dict[str, Tensor]]:
        levels = list(features.values())
        logit_maps, delta_maps = self.head(levels)
        logits, deltas = _by_anchor(logit_maps, 1), _by_anchor(delta_maps, 4)
        anchors = self.anchor_generator(images, levels)
        # Ranked as logits, which stay apart where their sigmoids all round to 1.
        found = torch.ops.detops.detect(
            deltas,
            logits,
            float(self.nms_thresh),
            _logit(float(self.score_thresh)),
            self.post_nms_top_n(),
            anchors=anchor_batch(anchors, self.images_share_anchors),
            image_size=size_tensor(images.image_sizes),
            level_sizes=size_tensor([level[0].numel() for level in logit_maps]),
            top_k=self.pre_nms_top_n(),
            top_k_per="level",
            coding="delta",
            weights=self.box_coder.weights,
            bbox_xform_clip=self.box_coder.bbox_xform_clip,
            min_size=float(self.min_size),
            suppress_by="level",
        )
        proposals = [image["boxes"] for image in to_dicts(Detections(*found))]
        if not self.training:
            return proposals, {}
        if targets is None:
            raise ValueError("RegionProposalNetwork: training needs targets")
        is_object, matches = self.assign_targets_to_anchors(anchors, targets)
        class_loss, box_loss = self.compute_loss(
            logits, deltas.flatten(0, 1), is_object, self.box_coder.encode(matches, anchors)
        )
        return proposals, {"loss_objectness": class_loss, "loss_rpn_box_reg": box_loss}


class FastRoIHeads(RoIHeads):
    def postprocess_detections(
        self,
        class_logits: Tensor,
        box_regression: Tensor,
        proposals: list[Tensor],
        image_shapes: list[tuple[int, int]],
    ) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        counts = size_tensor([boxes.shape[0] for boxes in proposals])
        logits, deltas, anchors = ragged_batches(
            [class_logits, box_regression, torch.cat(proposals)], counts
        )
        found = torch.ops.detops.detect(
            deltas.reshape(logits.shape[0], logits.shape[1], logits.shape[2], 4),
            logits,
            float(self.nms_thresh),
            float(self.score_thresh),
            self.detections_per_img,
            anchors=anchors,
            image_size=size_tensor(image_shapes),
            valid_counts=counts,
            activation="softmax",
            background=0,
            coding="delta",
            weights=self.box_coder.weights,
            bbox_xform_clip=self.box_coder.bbox_xform_clip,
            min_size=0.01,  # torchvision has no option for this.
        )
        images = to_dicts(Detections(*found))
        return (
            [image["boxes"] for image in images],
            [image["scores"] for image in images],
            [image["labels"] for image in images],
        )
