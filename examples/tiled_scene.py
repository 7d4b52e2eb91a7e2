"""Merges the detections of overlapping tiles of one large scene: a million boxes in one call.

A detector that runs tile by tile sees an object twice where tiles overlap, and sees only a piece of
it where a border cuts it. A piece lies inside the whole, so intersection over the smaller area
matches the two where IoU would not, and their hull is the object. The scene is synthetic.
"""

import argparse
import time
from pathlib import Path

import torch
from PIL import Image, ImageDraw
from torch import Tensor

import torchops

TILE, STRIDE = 320, 256  # The tiles overlap by more than the largest object.
SPACING, SMALLEST, LARGEST = 64, 24, 52
SHOWN = 640


def make_objects(per_side: int) -> Tensor:
    """One box somewhere in each cell of a grid."""
    cells = torch.cartesian_prod(*[torch.arange(per_side)] * 2) * SPACING + SPACING // 2
    sizes = torch.empty(cells.shape).uniform_(SMALLEST, LARGEST)
    corners = cells + torch.rand(cells.shape) * (SPACING - sizes)
    return torch.cat([corners, corners + sizes], dim=1)


def detect_in_tiles(objects: Tensor) -> tuple[Tensor, Tensor]:
    """What each tile shows of each object, in scene coordinates. Whole objects score best."""
    last_tile = (objects[:, 2:] / STRIDE).floor()
    steps = torch.tensor([[0, 0], [0, 1], [1, 0], [1, 1]]).unsqueeze(1)
    origins = (last_tile - steps) * STRIDE
    seen = (objects + torch.randn(4, *objects.shape) * 0.4).clamp(
        origins.repeat(1, 1, 2), origins.repeat(1, 1, 2) + TILE
    )
    scores = (torchops.box_area(seen) / torchops.box_area(objects)).flatten()
    boxes = seen.flatten(0, 1)
    visible = torchops.remove_small_boxes(boxes, 4)
    return boxes[visible], scores[visible]


def draw(before: Tensor, after: Tensor, path: Path) -> None:
    picture = Image.new("RGB", (2 * SHOWN + 20, SHOWN), "white")
    for left, boxes, colour in [(0, before, "crimson"), (SHOWN + 20, after, "darkgreen")]:
        panel = Image.new("RGB", (SHOWN, SHOWN), "whitesmoke")
        pen = ImageDraw.Draw(panel)
        for x in range(0, SHOWN, STRIDE):
            for y in range(0, SHOWN, STRIDE):
                pen.rectangle((x, y, x + TILE, y + TILE), outline="lightsteelblue")
        for box in boxes[boxes[:, :2].amax(1) < SHOWN].tolist():
            pen.rectangle(box, outline=colour)
        picture.paste(panel, (left, 0))
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--per-side", type=int, default=740, help="objects along each side")
    parser.add_argument("--out", type=Path, default=Path("build/tiled_scene.png"))
    options = parser.parse_args()

    torch.manual_seed(0)
    objects = make_objects(options.per_side)
    boxes, scores = detect_in_tiles(objects)
    start = time.perf_counter()
    merged, _ = torchops.merge_boxes(boxes, scores, 0.5, metric="ios", mode="union")
    seconds = time.perf_counter() - start
    print(f"{len(boxes):,} boxes of {len(objects):,} objects")
    print(f"{len(merged):,} after merging, in {seconds * 1e3:.0f} ms")
    draw(boxes, merged, options.out)
    print(f"A corner of the scene, before and after: {options.out}")


if __name__ == "__main__":
    main()
