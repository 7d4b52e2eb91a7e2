"""The whole post-processing of a DETR head."""

from torch import Tensor

from torchops._arguments import ImageSize
from torchops._native import native
from torchops._torchscript import script_if_tracing
from torchops.detection import Detections
from torchops.nn._layer import Layer, placeholder, required_size

_detect = native("detect", "DetrPostProcess", {"regression": "boxes", "scores": "logits"})


class DetrPostProcess(Layer):
    """A batch of queries from DETR, RT-DETR or their kin to `Detections`.

    Boxes are neither clipped nor suppressed.

    Args:
        score_threshold: only detections that score above it are reported.
        max_output: K, the most detections per image.
        activation: `"softmax"` takes each query's best class, the last being background, as for
            DETR and YOLOS. `"sigmoid"` takes the best (query, class) pairs, as for RT-DETR, D-FINE
            and Deformable DETR.
    """

    def __init__(
        self,
        score_threshold: float | None = 0.5,
        max_output: int = 100,
        activation: str = "softmax",
    ) -> None:
        super().__init__()
        self.score_threshold = score_threshold
        self.max_output = max_output
        self.activation = activation
        DetrPostProcess.forward(self, placeholder(0, 0, 1), placeholder(0, 0, 4), (1, 1))

    def forward(self, logits: Tensor, boxes: Tensor, image_size: ImageSize) -> Detections:
        """Detects in a batch of B images with Q queries and C classes.

        Args:
            logits: `[B, Q, C]`.
            boxes: `[B, Q, 4]`, centre and size as fractions of the image.
            image_size: `(height, width)`, or one such pair per image.
        """
        if self.activation not in ["softmax", "sigmoid"]:
            raise ValueError(
                "DetrPostProcess: activation must be 'softmax' or 'sigmoid', "
                f"got '{self.activation}'"
            )
        has_background = self.activation == "softmax"
        fractions, scores, labels, indices, counts = _detect(
            boxes,
            logits,
            None,
            self.score_threshold,
            self.max_output,
            activation=self.activation,
            background=-1 if has_background else None,
            multi_label=not has_background,
            coding="cxcywh",
        )
        sizes = _checked(required_size("DetrPostProcess", image_size), fractions).to(fractions)
        corners = fractions * sizes.reshape(-1, 1, 2).flip(2).repeat(1, 1, 2)
        return Detections(corners, scores, labels, indices, counts)


@script_if_tracing
def _checked(sizes: Tensor, boxes: Tensor) -> Tensor:
    images = boxes.shape[0]
    is_batch = sizes.dim() == 2 and sizes.shape[0] == images
    if not (sizes.dim() == 1 or is_batch) or sizes.shape[-1] != 2:
        raise ValueError(
            f"DetrPostProcess: image_size must have shape [2] or [{images}, 2], "
            f"got {list(sizes.shape)}"
        )
    return sizes
