import numpy as np

from numbakernels._backends import host
from numbakernels._operations.suppression import SuppressionArguments

from ..support import numbers, pick


def _picks(boxes, scores, most, most_overlap, least_score):
    def area(top, left, bottom, right):
        return max(bottom - top, 0) * max(right - left, 0)

    def overlap(a, b):
        shared = area(*np.maximum(a, b)[:2], *np.minimum(a, b)[2:])
        return shared and shared / (area(*a) + area(*b) - shared)

    picks = []
    for box in sorted(range(len(scores)), key=lambda box: -scores[box]):
        is_high = least_score is None or scores[box] > least_score
        if is_high and len(picks) < most and all(overlap(boxes[box], boxes[i]) <= most_overlap for i in picks):
            picks.append(box)
    return picks


def check_suppression(rng):
    """Whole numbers make scores tie, boxes empty, and overlaps equal their limit."""
    (images, labels), count = numbers(rng, 2, 1, 3), pick(rng, 0, 1, 16, 33, 90)
    lows = rng.integers(0, 9, (images, count, 2))
    boxes = np.concatenate([lows, lows + rng.integers(0, 6, lows.shape)], 2).astype("f4")
    scores = rng.choice([-np.inf, np.inf, *range(-9, 9)], (images, labels, count)).astype("f4")
    limits = pick(rng, 0, 3, 2**63 - 1), pick(rng, 0.0, 0.25, 0.5, 1.0), pick(rng, None, -np.inf, 0.0, 7.0)
    picks = host.run(SuppressionArguments, limits, {"corners": boxes.transpose(0, 2, 1), "scores": scores}, None)
    for image, label in np.ndindex(images, labels):
        expected = _picks(boxes[image], scores[image, label], *limits)
        assert picks[image, label].tolist() == expected + [-1] * (min(count, limits[0]) - len(expected))
