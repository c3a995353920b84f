"""The options of a session and of a run, with ONNX Runtime's defaults."""

import enum

from ._environment import ignored


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class _Options:
    log_severity_level, log_verbosity_level, logid = -1, 0, ""

    def _add_entry(self, key: str, value: str) -> None:
        vars(self).setdefault("_entries", {})[key] = value

    def _entry(self, key: str) -> str:
        if key not in (entries := vars(self).get("_entries", {})):
            raise RuntimeError(f'the options have no entry "{key}".')
        return entries[key]


class SessionOptions(_Options):
    """It heeds `intra_op_num_threads`, of which 0 or less is the default count. The rest can only be set and read."""

    intra_op_num_threads = inter_op_num_threads = 0
    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode, execution_order = ExecutionMode.ORT_SEQUENTIAL, ExecutionOrder.DEFAULT
    enable_cpu_mem_arena = enable_mem_pattern = enable_mem_reuse = use_per_session_threads = True
    enable_profiling = use_deterministic_compute = False
    optimized_model_filepath, profile_file_prefix = "", "onnxruntime_profile_"

    add_session_config_entry, get_session_config_entry = _Options._add_entry, _Options._entry
    add_free_dimension_override_by_name = add_free_dimension_override_by_denotation = ignored


class RunOptions(_Options):
    """A run does not start while `terminate` is set. The rest can only be set and read."""

    terminate = only_execute_path_to_fetches = False

    add_run_config_entry, get_run_config_entry = _Options._add_entry, _Options._entry
