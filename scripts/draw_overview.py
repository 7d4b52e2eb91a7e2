"""Draws the README's picture: `python -m scripts.draw_overview`. Needs the `sam` extra."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image

import torchops
from examples import demo, segment_anything

PICTURE = Path(__file__).parents[1] / "docs" / "overview.jpg"


def main() -> None:
    photograph = Image.open(segment_anything.PHOTOGRAPH).convert("RGB")
    with np.load(demo.DATA / "coins.npz") as sample:
        boxes, scores = (torch.from_numpy(sample[key]) for key in ("boxes", "scores"))
    candidates = boxes[scores > 0.01]
    kept = boxes[torchops.nms(boxes, scores, 0.5, 0.01, metric="ios")]

    found = segment_anything.run_sam(photograph, points_per_side=14)
    masks = torchops.resize_masks(found.logits, photograph.size[::-1], found.region)
    # SAM also outlines the background, and all the coins together.
    small = torchops.mask_area(masks) < photograph.width * photograph.height / 20
    chosen = small & (found.scores > segment_anything.LOWEST_SCORE)
    masks = torchops.Masks(masks.bits[chosen], masks.width)
    keep = torchops.mask_nms(masks, found.scores[chosen], 0.5, metric="ios")
    painted = segment_anything.draw(photograph, torchops.Masks(masks.bits[keep], masks.width))

    panels = [
        (photograph, candidates, f"A detector's {len(candidates)} boxes", demo.BEFORE_COLOUR),
        (photograph, kept, f"nms keeps {len(kept)}", demo.AFTER_COLOUR),
        (painted, kept[:0], f"mask_nms keeps {len(keep)} of {len(masks.bits)} masks from SAM", ""),
    ]
    sheet = demo.side_by_side(*(demo.draw_panel(*panel) for panel in panels))
    sheet.resize((sheet.width * 2 // 3, sheet.height * 2 // 3)).save(PICTURE, quality=85)


if __name__ == "__main__":
    main()
