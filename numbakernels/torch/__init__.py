"""A backend for `torch.compile`, for training and inference on the CPU. It needs the extra `numbakernels[torch]`."""

from ._backend import backend
from ._report import Report, explain

__all__ = ["Report", "backend", "explain"]
