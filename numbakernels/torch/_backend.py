"""The backend: AOTAutograd gives graphs of ATen's operators, and we replace regions of each by networks."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext

from ._assembly import Assembly
from ._partition import Partition
from ._report import Row, watched
from ._rewrites import rewrite


def _compiled(name: str, module: fx.GraphModule, _: Sequence[Any]) -> Callable[[list[Any]], Any]:
    """`name` says which graph it is. The result takes its arguments in a list, which it empties."""
    metadata, partition = TracingContext.get().fw_metadata, Partition(module.graph)
    assert metadata is not None
    assembly = Assembly(
        module,
        partition,
        weights=metadata.static_input_indices if name == "inference" else [],
        first_saved=metadata.num_forward if name == "forward" else None,
        takes_saved=name == "backward",
    )
    forward, places = assembly.module.forward, assembly.places

    def run(arguments: list[Any]) -> Any:
        results = forward(*arguments)
        arguments.clear()
        if (rows := watched.get()) is not None:
            rows += [Row(name, operator, place()) for operator, place in places]
        return results

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def backend(module: fx.GraphModule, example_inputs: Sequence[Any]) -> Callable[..., Any]:
    """Give this to `torch.compile(model, backend=...)`, or give its name, "numbakernels"."""
    rewrite(module)
    forward, backward, inference = (functools.partial(_compiled, each) for each in ("forward", "backward", "inference"))
    return aot_autograd(fw_compiler=forward, bw_compiler=backward, inference_compiler=inference)(module, example_inputs)
