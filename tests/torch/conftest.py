import pytest
import torch


@pytest.fixture(autouse=True)
def _fresh_compiler():
    """After a few graphs for one function Dynamo would run it eagerly, and a test would then compare nothing."""
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch._dynamo.config.patch(fail_on_recompile_limit_hit=True):
        yield
