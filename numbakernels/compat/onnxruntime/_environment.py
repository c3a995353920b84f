"""ONNX Runtime's functions that describe or configure the whole process."""

from typing import Any

__version__ = "1.32.0"  # the release whose behaviour we follow, since packages compare it with the oldest they accept
CPU_PROVIDER = "CPUExecutionProvider"


def get_version_string() -> str:
    return __version__


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def ignored(*args: Any, **keywords: Any) -> None:
    """Accepted and ignored, since we have nothing that it would change."""


get_all_providers = get_available_providers
disable_telemetry_events = enable_telemetry_events = preload_dlls = ignored
set_default_logger_severity = set_default_logger_verbosity = ignored
