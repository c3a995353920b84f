"""The Operation of non-maximum suppression, which only ONNX models use."""

from typing import NamedTuple

from .._runtime.program import Result
from .._runtime.sizes import smaller
from .._runtime.view import View
from .dtypes import INT64
from .image import output_view


class SuppressionArguments(NamedTuple):
    most: int  # boxes to pick for each label of each image
    most_overlap: float  # intersection over union
    least_score: float | None  # which a box must exceed

    def describe(self, corners: View, scores: View, out: View | None) -> "Suppression":
        images, labels, boxes = scores.shape
        result = Result((images, labels, smaller(boxes, self.most)), INT64)
        return Suppression(self, corners, scores, output_view(result, out), result)


class Suppression(NamedTuple):
    """`y` lists the boxes that are picked, the best first, and is filled up with -1."""

    limits: SuppressionArguments
    corners: View  # `[image, 4, box]`: the low coordinates, and then the high ones
    scores: View  # `[image, label, box]`
    y: View
    result: Result
