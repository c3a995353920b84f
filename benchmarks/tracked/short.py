"""One case of each kind, for every commit: `asv run --bench short`."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from typing import ClassVar

import numba
import numpy as np

import numbakernels as nk
from numbakernels import nopython
from numbakernels.compat import ndimage

from .networks import NETWORKS
from .workloads import CROP_FILTERS, LAYERS, LAYOUTS, POOLS, SCRIPTS, TRAINED_LAYERS, in_layout, normal, shuffled_sides


class Convolution:
    param_names = ("case", "layout")
    params = (
        [
            "winograd 3x3/resnet_3",
            "direct general/resnet_3_down",
            "im2col pointwise/resnet_2_expand",
            "depthwise depthwise/mobilenet_3",
            "auto resnet50/256x14_to_1024_1x1",
        ],
        list(LAYOUTS),
    )

    def setup(self, case: str, layout: str) -> None:
        algorithm, label = case.split()
        layer = (LAYERS | TRAINED_LAYERS)[label]
        x, self.weight = layer.arrays()
        self.x, self.settings = in_layout(x, layout), layer.settings | {"layout": layout, "algorithm": algorithm}
        self.plan = nk.ConvPlan(self.weight, **self.settings)
        self.plan(self.x)
        nk.conv2d(self.x, self.weight, **self.settings)

    def time_plan(self, *_: str) -> None:
        self.plan(self.x)

    def time_plain_call(self, *_: str) -> None:
        nk.conv2d(self.x, self.weight, **self.settings)


class Quantized:
    param_names = ("layer",)
    params = (["pointwise/resnet_2_expand", "3x3/resnet_3", "depthwise/mobilenet_3"],)

    def setup(self, label: str) -> None:
        self.plan, self.x = LAYERS[label].quantized("NHWC")
        self.plan(self.x)

    def time_plan(self, _: str) -> None:
        self.plan(self.x)


class Gradients:
    param_names = ("layer",)
    params = (["3x3/resnet_3", "pointwise/resnet_3_expand", "depthwise/mobilenet_8"],)

    def setup(self, label: str) -> None:
        layer = LAYERS[label]._replace(n=8)
        (self.x, self.weight), self.settings = layer.arrays(), layer.settings
        self.gradient = nk.conv2d(self.x, self.weight, **self.settings)
        self.time_input(label)
        self.time_weight(label)

    def time_input(self, _: str) -> None:
        nk.grad.conv2d_input(self.x.shape, self.weight, self.gradient, **self.settings)

    def time_weight(self, _: str) -> None:
        nk.grad.conv2d_weight(self.x, self.weight.shape, self.gradient, **self.settings)


class Pooling:
    param_names = ("pool", "layout")
    params = (["max3s2/1x64x112x112", "avg7s7/8x2048x7x7"], list(LAYOUTS))

    def setup(self, label: str, layout: str) -> None:
        self.x = in_layout(POOLS[label].array(), layout)
        self.time_pool(label, layout)

    def time_pool(self, label: str, layout: str) -> None:
        POOLS[label].run(self.x, layout)


class OtherShapes:
    """Plain calls away from the usual layers."""

    CALLS: ClassVar = {
        "3x3x3": ("conv3d", [(1, 32, 8, 28, 28), (32, 32, 3, 3, 3)], {"padding": 1}),
        "dilated": ("conv2d", [(1, 64, 56, 56), (64, 64, 3, 3)], {"padding": 2, "dilation": 2}),
        "transposed": ("conv_transpose2d", [(1, 128, 28, 28), (128, 64, 4, 4)], {"stride": 2, "padding": 1}),
        "narrow groups": ("conv2d", [(1, 128, 28, 28), (128, 8, 3, 3)], {"stride": 2, "groups": 16}),
        "tiny images": ("conv2d", [(2000, 8, 4, 4), (8, 8, 3, 3)], {"padding": 1}),
        "one pixel": ("conv2d", [(1, 1024, 1, 1), (1024, 1024, 1, 1)], {}),
        "mostly padding": ("conv2d", [(1, 128, 17, 17), (128, 128, 3, 3)], {"padding": 18, "dilation": 18}),
        "pool with indices": ("max_pool2d", [(1, 64, 56, 56)], {"kernel_size": 2, "return_indices": True}),
        "uneven pool": ("adaptive_max_pool2d", [(8, 256, 13, 13)], {"output_size": 7}),
    }
    param_names = ("case",)
    params = (list(CALLS),)

    def setup(self, case: str) -> None:
        name, shapes, settings = self.CALLS[case]
        self.call = partial(getattr(nk, name), *(normal(*shape) for shape in shapes), **settings)
        self.call()

    def time_plain_call(self, _: str) -> None:
        self.call()


class VaryingShapes:
    """More shapes than the cache keeps bound, so that each call binds its size class's Program again."""

    param_names = ("work",)
    params = (["3x3 plan", *CROP_FILTERS],)

    def setup(self, work: str) -> None:
        if work in CROP_FILTERS:
            name, dtype, arguments = CROP_FILTERS[work]
            self.call, picture = lambda x: getattr(ndimage, name)(x, *arguments), normal(90, 90).astype(dtype)
        else:
            self.call, picture = nk.ConvPlan(normal(32, 32, 3, 3), padding=1), normal(32, 90, 90)
        self.crops = [picture[..., :rows, :columns] for rows, columns in shuffled_sides()[:2000]]
        self.time_crops(work)

    def time_crops(self, _: str) -> None:
        for crop in self.crops:
            self.call(crop)


class Nopython:
    timeout = 180  # for compiling

    def setup(self) -> None:
        self.arrays = normal(512, 512), normal(3, 3)
        self.convolve = numba.njit(lambda x, weight: nopython.conv2d(x, weight))
        self.time_plane()

    def time_plane(self) -> None:
        self.convolve(*self.arrays)


class Patches:
    param_names = ("layout",)
    params = (list(LAYOUTS),)

    def setup(self, layout: str) -> None:
        self.x = in_layout(normal(1, 64, 56, 56), layout)
        self.columns = nk.im2col(self.x, 3, padding=1, layout=layout)
        self.time_col2im(layout)

    def time_im2col(self, layout: str) -> None:
        nk.im2col(self.x, 3, padding=1, layout=layout)

    def time_col2im(self, layout: str) -> None:
        nk.col2im(self.columns, 56, 3, padding=1, layout=layout)


class Tiny:
    """Calls that are all overhead."""

    def setup(self) -> None:
        self.x, self.weight = normal(1, 4, 8, 8), normal(4, 4, 3, 3)
        self.plan = nk.ConvPlan(self.weight, padding=1)
        for call in (self.time_plan, self.time_plain_call, self.time_pool):
            call()

    def time_plan(self) -> None:
        self.plan(self.x)

    def time_plain_call(self) -> None:
        nk.conv2d(self.x, self.weight, padding=(1, 1))

    def time_pool(self) -> None:
        nk.max_pool2d(self.x, (2, 2))


class Network:
    param_names = ("network",)
    params = (["ResNet-18"],)

    def setup(self, name: str) -> None:
        self.run, self.image = nk.compile(NETWORKS[name]), normal(1, 3, 224, 224)
        self.run(self.image)

    def time_network(self, _: str) -> None:
        self.run(self.image)


class VaryingNetwork:
    """More shapes than a network keeps bound, so that each call binds again."""

    def setup(self) -> None:
        self.run, values = nk.compile(NETWORKS["MobileNetV2"]), normal(3 * 128 * 128)
        sides = [(65 + i // 16, 65 + i % 16) for i in range(256)]
        self.images = [values[: 3 * rows * columns].reshape(1, 3, rows, columns) for rows, columns in sides]
        self.time_images()

    def time_images(self) -> None:
        for image in self.images:
            self.run(image)


class Memory:
    """The difference between the two is the result, the packed weights and the scratch."""

    def setup_cache(self) -> None:
        self.setup()  # compiling here keeps the compiler's memory out of the figures

    def setup(self) -> None:
        self.x, self.weight = LAYERS["3x3/vgg_1_2"].arrays()
        nk.conv2d(self.x[..., :40, :40], self.weight, padding=1)

    def peakmem_baseline(self) -> None:
        pass

    def peakmem_convolution(self) -> None:
        nk.conv2d(self.x, self.weight, padding=1)


class WinogradError:
    param_names = ("tile", "channels")
    params = ([2, 4, 6], [64, 512])
    unit = "share of the largest output"

    def track_error(self, tile: int, channels: int) -> float:
        x, weight = normal(1, channels, 24, 24), normal(64, channels, 3, 3)
        exact = nk.conv2d(x.astype(float), weight, algorithm="direct")
        with nk.options(winograd_tile=tile):
            return float(np.abs(nk.conv2d(x, weight, algorithm="winograd") - exact).max() / np.abs(exact).max())


class Start:
    """An import and first calls, in a new process."""

    param_names = ("cache", "script")
    params = (["warm"], list(SCRIPTS))
    number, repeat, rounds, warmup_time = 1, 3, 1, 0

    def setup(self, cache: str, script: str) -> None:
        if cache == "warm":
            self.time_start(cache, script)

    def time_start(self, cache: str, script: str) -> None:
        with tempfile.TemporaryDirectory() as empty:
            changes = {"NUMBAKERNELS_CACHE_DIR": empty} if cache == "cold" else {}
            subprocess.run([sys.executable, "-c", SCRIPTS[script]], check=True, env=os.environ | changes, cwd=empty)
