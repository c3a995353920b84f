import asyncio
import inspect
import threading

import numpy as np
import pytest

import numbakernels as nk
from numbakernels._lowering import choice
from numbakernels._runtime.executor import Executable

from ..conftest import forget_programs
from ..support import arrange, check_conv, layout_of, run_python, sample

X, WEIGHT = np.ones((1, 64, 56, 56), np.float32), np.ones((64, 64, 3, 3), np.float32)


def decide(x=X, weight=WEIGHT, **settings):
    return nk.explain(nk.conv2d, x, weight, **settings)


def test_a_deep_3x3_layer_takes_winograd():
    decision = decide(padding=1)
    assert decision.algorithm == "winograd"
    assert decision.tile in ((4, 4), (6, 6))
    assert decision.rejected == {
        "polyphase": "needs a dilation or a stride",
        "depthwise": "needs one input channel per group, got 64",
    }
    assert nk.explain(nk.ConvPlan(WEIGHT, algorithm="direct"), X).tile is None


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"stride": 2}, r"needs stride 1, got \(2, 2\)"),
        ({"dilation": (1, 2)}, r"needs dilation 1, got \(1, 2\)"),
        ({"weight": WEIGHT[..., :2]}, "needs one of the kernel sizes .* got 3x2"),
        ({"x": X.astype("i2"), "weight": WEIGHT.astype("i1")}, "needs a float dtype, got int64"),
    ],
)
def test_each_winograd_rule_has_its_reason(changes, reason):
    assert "winograd" in decide(**changes).rejected
    with pytest.raises(nk.UnsupportedError, match=f'^conv2d: algorithm="winograd" {reason}. Use algorithm="auto".$'):
        decide(**changes, algorithm="winograd")


@pytest.mark.parametrize("kernel", [(3, 3), (5, 5), (1, 7), (3, 1)])
def test_winograd_padding_rules_look_at_all_four_sides(kernel):
    weight, same = np.ones((64, 64, *kernel), np.float32), (kernel[0] // 2,) * 2 + (kernel[1] // 2,) * 2
    for pads in np.ndindex(4, 4, 4, 4):
        allowed = {"any": True, "same_or_valid": pads in (same, (0, 0, 0, 0)), "at_most_1": max(pads) <= 1}
        for rule, accepted in allowed.items():
            with nk.options(winograd_padding=rule):
                assert ("winograd" not in decide(weight=weight, padding=(pads[:2], pads[2:])).rejected) == accepted
    with nk.options(winograd_padding="at_most_1"), pytest.raises(nk.UnsupportedError, match="at_most_1"):
        nk.conv2d(X, weight, padding=2, algorithm="winograd")


@pytest.mark.parametrize("size", [(4, 56), (56, 4), (1, 1)])
def test_small_images_take_the_2x2_tile(size):
    assert decide(np.ones((64, 64, *size), np.float32), padding=1, algorithm="winograd").tile == (2, 2)


def test_single_planes_take_winograd_only_by_force():
    x, taps = np.float32([[1, 1e8, 1, 1, 1, 1]]), np.ones((1, 3), np.float32)
    assert nk.conv2d(x, taps)[0, -1] == 3
    assert "single planes" in decide(x, taps).rejected["winograd"]
    assert "stride" in decide(x, taps, stride=2).rejected["winograd"]
    assert decide(x, taps, algorithm="winograd").algorithm == "winograd"


def test_volumes_take_winograd_and_dilated_layers_and_stems_polyphase():
    assert (
        nk.explain(nk.conv3d, np.ones((32, 9, 24, 24), "f4"), np.ones((32, 32, 3, 3, 3), "f4")).algorithm == "winograd"
    )
    assert decide(dilation=2).algorithm == "polyphase"
    stem = nk.ConvPlan(np.ones((64, 3, 7, 7), "f4"), stride=2, padding=3)
    assert nk.explain(stem, np.ones((3, 224, 224), "f4")).algorithm == "polyphase"
    assert "stride" in decide(dilation=2, stride=2).rejected["polyphase"]
    assert "as many outputs" in decide(dilation=20).rejected["polyphase"]
    for changes in {"winograd": False}, {"winograd_padding": "same_or_valid"}, {"winograd_padding": "at_most_1"}:
        with nk.options(**changes):
            assert "switched off" in decide(dilation=2).rejected["polyphase"]


def test_winograd_options():
    with nk.options(winograd=False):
        assert decide().algorithm != "winograd"
        assert decide(algorithm="winograd").algorithm == "winograd"
    with nk.options(winograd_tile=(1, 6)):
        assert decide(weight=WEIGHT[:, :, :1], algorithm="winograd").tile == (1, 6)
        assert "winograd_tile" in decide().rejected["winograd"]


def test_options_belong_to_one_thread_or_task():
    seen = []

    async def look(winograd):
        with nk.options(winograd=winograd):
            await asyncio.sleep(0)
            return decide().algorithm == "winograd"

    async def both():
        return await asyncio.gather(look(False), look(True))

    thread = threading.Thread(target=lambda: seen.append(decide().algorithm))
    with nk.options(winograd=False):
        thread.start()
        thread.join()
    assert seen == ["winograd"]
    assert asyncio.run(both()) == [False, True]


@pytest.mark.parametrize(
    "changes", [{"thread": 1}, {"threads": 0}, {"tune": "yes"}, {"winograd_padding": "same"}, {"winograd_tile": 1.5}]
)
def test_bad_options(changes):
    with pytest.raises((ValueError, TypeError), match=f"^options: .*{next(iter(changes))}"):
        nk.options(**changes)


def test_tuning_keeps_the_fastest(monkeypatch):
    rng, clock, runs, run = np.random.default_rng(0), [0.0], [], Executable.run

    def timed_run(executable, *arguments):
        runs.append(executable.layout.program.decision.algorithm)
        clock[0] += 1 if runs[-1] == "im2col" else 2
        return run(executable, *arguments)

    monkeypatch.setattr(Executable, "run", timed_run)
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])
    x, weight = sample(rng, (1, 48, 13, 15), "f4"), sample(rng, (48, 48, 3, 3), "f4")
    with nk.options(tune=True):
        assert decide(x, weight).algorithm != "im2col"
        check_conv(x, weight, {}, False)
        assert decide(x, weight).algorithm == "im2col"
        runs.clear()
        check_conv(x, weight, {}, False)
    assert runs == ["im2col"]


def test_tuning_times_plans_that_share_a_name(monkeypatch):
    """A transposed layer of planes has most plans twice: as its arrays lie, and with channels last."""
    timed, run = set(), Executable.run

    def recording_run(executable, *arguments):
        timed.add(executable.layout.program)
        return run(executable, *arguments)

    monkeypatch.setattr(Executable, "run", recording_run)
    forget_programs(monkeypatch)
    monkeypatch.setattr(choice, "_TUNING_REACH", np.inf)
    x, weight = X[..., :9, :9], WEIGHT[..., :2, :2]
    with nk.options(tune=True):
        offered = nk.explain(nk.conv_transpose2d, x, weight, stride=2).costs
        nk.conv_transpose2d(x, weight, stride=2)
    assert {(program.decision.algorithm, program.decision.tile) for program in timed} == set(offered)
    assert len(timed) > len(offered)


def test_explain_names_the_kernel_that_runs(channels_last, monkeypatch):
    ran, run = [], Executable.run

    def recording_run(executable, *arguments):
        ran.extend(step.kernel.__name__ for step in executable.layout.program.steps if hasattr(step, "kernel"))
        run(executable, *arguments)

    monkeypatch.setattr(Executable, "run", recording_run)
    forget_programs(monkeypatch)
    x, layout, kernels = arrange(X[:, :, :20], channels_last), layout_of(2, channels_last), set()
    for function, *args in [
        (nk.conv2d, x, WEIGHT),
        (nk.conv2d, x, WEIGHT[:, :2], None, 2, 1, 1, 32),
        (nk.conv2d, x, WEIGHT[..., :1, :1]),
        (nk.conv2d, x, WEIGHT[0, 0]),
        (nk.max_pool2d, x, 2),
        (nk.adaptive_avg_pool2d, x, 3),
        (nk.rms_pool2d, x, 2),
        (nk.im2col, x, 3),
        (nk.im2col, x[:, ::2, ::2, ::2], 3),
    ]:
        function(*args, layout=layout)
        last = "winograd" if ran[-1] == "mend_tiles" else ran[-1]  # all its schedules end with that
        assert nk.explain(function, *args, layout=layout).kernel.removesuffix("_narrow") == last
        kernels.add(last)
    assert len(kernels) >= 7


def test_explain_compiles_and_writes_nothing(tmp_path):
    source = """
        import numpy as np, numbakernels as nk
        x, weight, out = np.ones((8, 9, 9)), np.ones((8, 8, 3, 3)), np.zeros((8, 7, 7))
        for call in [(nk.conv2d, x, weight), (nk.conv_transpose2d, x, weight), (nk.ConvPlan(weight), x),
                     (nk.im2col, x, 2), (nk.col2im, x, 3, 1),
                     (nk.activate, x, "gelu"), (nk.avg_pool2d, x, 2), (nk.max_unpool2d, x, x.astype(int), 2)]:
            assert nk.explain(*call).algorithm
        nk.explain(nk.conv2d, x, weight, out=out)
        assert not out.any()
    """
    run_python(source, NUMBAKERNELS_CACHE_DIR=tmp_path)
    assert not list(tmp_path.iterdir())
    with pytest.raises(TypeError, match="explain: function must"):
        nk.explain(print, X)


def test_decision_prints_as_text_and_as_escaped_html():
    decision = nk.Decision("direct", None, {"winograd": "needs <b>"}, {("direct", None): 1234.0})
    assert repr(decision).splitlines()[1].split() == ["direct", "1,234", "chosen"]
    assert "needs &lt;b&gt;" in decision._repr_html_()


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"groups": 0}, ValueError, "groups must be at least 1, got 0"),
        ({"stride": 0}, ValueError, "stride must be at least 1, got 0"),
        ({"stride": 1.5}, TypeError, "stride must be an integer, got 1.5"),
        ({"stride": (1.0, 1)}, TypeError, "stride must be an integer, got 1.0"),
        ({"padding": -1}, ValueError, "padding must be at least 0, got -1"),
        ({"padding": 2**62}, ValueError, "padding must be at most"),
        ({"padding": 2**30}, ValueError, "over the limit"),
        ({"padding": (1, 2, 3, 4)}, ValueError, r"Use \(\(top, bottom\), \(left, right\)\)"),
        ({"layout": "nhwc"}, ValueError, 'has 56 channels, .* needs 64. Use layout="NCHW"'),
        ({"layout": "NCW"}, ValueError, 'layout must be one of "NCHW", "NHWC"'),
        ({"bias": [1, 2]}, ValueError, r"bias must have shape \(64,\)"),
        ({"residual": [1, 2]}, ValueError, "residual must broadcast"),
        ({"activation": (2, 1)}, ValueError, "low <= high"),
    ],
)
def test_error_messages(changes, error, message):
    with pytest.raises(error, match=f"^conv2d: .*{message}"):
        nk.conv2d(X, WEIGHT, **changes)


def test_signatures_read_as_documented():
    parameters = inspect.signature(nk.conv3d).parameters
    assert list(parameters)[:7] == ["x", "weight", "bias", "stride", "padding", "dilation", "groups"]
    assert parameters["x"].kind is inspect.Parameter.POSITIONAL_ONLY
    assert (nk.conv3d.__name__, parameters["layout"].default) == ("conv3d", "NCDHW")


def test_direct_takes_a_pointwise_layer_under_a_long_stride():
    x, weight = np.empty((1, 1024, 112, 112), "f4"), np.empty((64, 1024, 1, 1), "f4")
    assert nk.explain(nk.conv2d, x, weight, stride=16, algorithm="direct").kernel == "direct"
