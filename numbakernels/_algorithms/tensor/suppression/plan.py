"""Plans non-maximum suppression, in float32."""

from collections.abc import Iterator

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.dtypes import FLOAT32
from ...._operations.options import Options
from ...._operations.suppression import Suppression
from ...._runtime.program import Builder, Scratch, Watch
from ... import cost
from ...offer import Offer
from .kernel import CORNERS, Boxes, suppress


def choose(suppression: Suppression, options: Options) -> list[Offer]:
    """The work depends on the scores. This is that of listing the candidates, and of a few picks."""
    return [Offer(suppress, cost.operations(suppression.scores.size))]


def bind(builder: Builder, suppression: Suppression, offer: Offer) -> None:
    element, (images, labels, boxes), limits = Element.of(FLOAT32), suppression.scores.shape, suppression.limits
    pitch, least = boxes + element.lanes, limits.least_score
    job = Boxes(
        element=element,
        corners=builder.dense(suppression.corners, FLOAT32),
        scores=builder.dense(suppression.scores, FLOAT32),
        y=suppression.y,
        candidates=Scratch((CORNERS + 1) * pitch + 1, zeroed=True),  # the highest score follows the rows
        numbers=Scratch(boxes),
        pitch=pitch,
        watch=Watch(),
        labels=labels,
        boxes=boxes,
        most=suppression.y.shape[-1],
        most_overlap=limits.most_overlap,
        least_score=-np.inf if least is None else np.nextafter(np.float32(least), np.float32(np.inf)).item(),
        nan=np.nan,
    )
    builder.task(suppress, job, images * labels, offer.cycles)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    if dtype == FLOAT32:
        yield Variant.of(suppress, Element.of(FLOAT32))
