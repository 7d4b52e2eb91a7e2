"""Records the demo's sample: a detector's raw boxes and scores, before any suppression.

Needs `pip install transformers scikit-image`, and downloads the model (600 MB) on first use.
"""

import argparse
from pathlib import Path

import numpy as np
import skimage.data
import torch
from PIL import Image
from transformers import OwlViTForObjectDetection, OwlViTProcessor

MODEL = "google/owlvit-base-patch32"
PROMPT = "a photo of a coin"


def detect(photograph: Image.Image) -> tuple[torch.Tensor, torch.Tensor]:
    """Boxes [N,4] as (x1, y1, x2, y2) in pixels, and scores [N]."""
    processor = OwlViTProcessor.from_pretrained(MODEL)
    model = OwlViTForObjectDetection.from_pretrained(MODEL)
    with torch.inference_mode():
        output = model(**processor(text=[[PROMPT]], images=photograph, return_tensors="pt"))
    centres, sizes = output.pred_boxes[0].split(2, dim=1)
    corners = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=1)
    return corners * torch.tensor(photograph.size * 2), output.logits[0, :, 0].sigmoid()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "data")
    folder = parser.parse_args().out

    photograph = Image.fromarray(skimage.data.coins())
    boxes, scores = detect(photograph.convert("RGB"))
    folder.mkdir(parents=True, exist_ok=True)
    photograph.save(folder / "coins.jpg", quality=85, optimize=True)
    np.savez_compressed(folder / "coins.npz", boxes=boxes.numpy(), scores=scores.numpy())
    print(f"Recorded {len(boxes)} boxes in {folder}")


if __name__ == "__main__":
    main()
