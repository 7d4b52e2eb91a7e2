"""The two stages of an R-CNN, on the `detect` op."""

import math

import torch
from torch import Tensor
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.roi_heads import RoIHeads
from torchvision.models.detection.rpn import RegionProposalNetwork

from torchops._arguments import size_tensor
from torchops.compat.torchvision._batching import anchor_batch, are_equal
from torchops.detection import Detections, to_dicts


def _by_cell(maps: list[Tensor]) -> Tensor:
    """Each level's `[B, channels, H, W]` as one `[B, cells, channels]`, without moving channels."""
    return torch.cat([level.flatten(2) for level in maps], 2).transpose(1, 2)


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
        # To `detect`, a cell's anchors are classes, which can lie in separate planes.
        logits, deltas = _by_cell(logit_maps), _by_cell(delta_maps)
        batch, per_cell = logits.shape[0], logits.shape[2]
        anchors = self.anchor_generator(images, levels)
        by_cell = anchor_batch(anchors, self.images_share_anchors).reshape(
            -1, logits.shape[1], per_cell, 4
        )
        # Ranked as logits, which stay apart where their sigmoids all round to 1.
        found = torch.ops.detops.detect(
            deltas.reshape(batch, -1, per_cell, 4),
            logits,
            float(self.nms_thresh),
            _logit(float(self.score_thresh)),
            self.post_nms_top_n(),
            anchors=by_cell.expand(batch, -1, -1, -1),
            image_size=size_tensor(images.image_sizes),
            level_sizes=size_tensor([level.shape[2] * level.shape[3] for level in logit_maps]),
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
            logits.reshape(-1, 1),
            deltas.reshape(-1, 4),
            is_object,
            self.box_coder.encode(matches, anchors),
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
        counts = [boxes.shape[0] for boxes in proposals]
        if are_equal(counts):
            anchors = torch.stack(proposals)
            images = self._detect(class_logits, box_regression, anchors, size_tensor(image_shapes))
        else:  # Padding would copy every class's deltas, which takes longer than the work.
            logits, deltas = class_logits.split(counts), box_regression.split(counts)
            images = [
                self._detect(logits[i], deltas[i], boxes[None], size_tensor(image_shapes[i]))[0]
                for i, boxes in enumerate(proposals)
            ]
        return (
            [image["boxes"] for image in images],
            [image["scores"] for image in images],
            [image["labels"] for image in images],
        )

    def _detect(
        self, logits: Tensor, deltas: Tensor, anchors: Tensor, sizes: Tensor
    ) -> list[dict[str, Tensor]]:
        shape = [anchors.shape[0], anchors.shape[1], logits.shape[1]]
        found = torch.ops.detops.detect(
            deltas.reshape(shape[0], shape[1], shape[2], 4),
            logits.reshape(shape),
            float(self.nms_thresh),
            float(self.score_thresh),
            self.detections_per_img,
            anchors=anchors,
            image_size=sizes,
            activation="softmax",
            background=0,
            coding="delta",
            weights=self.box_coder.weights,
            bbox_xform_clip=self.box_coder.bbox_xform_clip,
            min_size=0.01,  # torchvision has no option for this.
        )
        return to_dicts(Detections(*found))
