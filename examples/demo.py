"""Suppresses a real detector's overlapping boxes, and draws them before and after."""

import argparse
import timeit
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

import torchops

DATA = Path(__file__).parent / "data"
ZOOM, MARGIN, TITLE_HEIGHT = 2, 16, 48
BEFORE_COLOUR, AFTER_COLOUR = "#ff9f1c", "#2ee66b"


def draw_panel(
    photograph: Image.Image, boxes: torch.Tensor, title: str, colour: str
) -> Image.Image:
    scene = photograph.convert("RGB").resize((photograph.width * ZOOM, photograph.height * ZOOM))
    pen = ImageDraw.Draw(scene)
    limits = torch.tensor(scene.size * 2) - 1
    for box in torch.minimum((boxes.cpu() * ZOOM).clamp(min=0), limits).tolist():
        pen.rectangle(box, outline=colour, width=2)
    panel = Image.new("RGB", (scene.width, TITLE_HEIGHT + scene.height), "white")
    panel.paste(scene, (0, TITLE_HEIGHT))
    ImageDraw.Draw(panel).text((0, 12), title, fill="black", font=ImageFont.load_default(24))
    return panel


def side_by_side(*panels: Image.Image) -> Image.Image:
    """For panels of one size."""
    step, height = panels[0].width + MARGIN, panels[0].height + MARGIN
    sheet = Image.new("RGB", (MARGIN + step * len(panels), height), "white")
    for i, panel in enumerate(panels):
        sheet.paste(panel, (MARGIN + step * i, 0))
    return sheet


def fastest_kernels() -> tuple[str, str]:
    """A device, and what runs on it."""
    built = torch.ops.detops.nms.default.has_kernel_for_dispatch_key(torch.DispatchKey.CUDA)
    if built and torch.cuda.is_available():
        return "cuda", f"CUDA, on {torch.cuda.get_device_name()}"
    why = "torchops was built without CUDA" if torch.cuda.is_available() else "there is no GPU"
    return "cpu", f"{torch.ops.detops._instruction_set()} vectors on the CPU, since {why}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    # "ios" divides by the smaller area, so it also removes boxes around a part of a coin or
    # around several coins. "iou" is the usual measure.
    parser.add_argument("--metric", choices=["ios", "iou"], default="ios")
    parser.add_argument("--iou-threshold", type=float, default=0.5)
    parser.add_argument("--score-threshold", type=float, default=0.01)
    parser.add_argument("--out", type=Path, default=Path("build/demo.png"))
    arguments = parser.parse_args()

    device, kernels = fastest_kernels()
    with np.load(DATA / "coins.npz") as sample:
        boxes, scores = (torch.from_numpy(sample[key]).to(device) for key in ("boxes", "scores"))

    def suppress() -> torch.Tensor:
        return torchops.nms(
            boxes,
            scores,
            arguments.iou_threshold,
            arguments.score_threshold,
            metric=arguments.metric,
        )

    keep = suppress()
    seconds = float(np.median(timeit.repeat(suppress, number=100, repeat=11))) / 100
    candidates = boxes[scores > arguments.score_threshold]
    print(f"kernels:   {kernels}")
    print(f"boxes in:  {len(boxes)} ({len(candidates)} score over {arguments.score_threshold})")
    print(f"boxes out: {len(keep)} ({arguments.metric} threshold {arguments.iou_threshold})")
    print(f"time:      {seconds * 1e6:.1f} microseconds a call")

    with Image.open(DATA / "coins.jpg") as photograph:
        before = draw_panel(
            photograph, candidates, f"Before: {len(candidates)} boxes", BEFORE_COLOUR
        )
        after = draw_panel(
            photograph, boxes[keep], f"After torchops.nms: {len(keep)} boxes", AFTER_COLOUR
        )
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    side_by_side(before, after).save(arguments.out)
    print(f"picture:   {arguments.out}")


if __name__ == "__main__":
    main()
