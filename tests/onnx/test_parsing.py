"""Weights are read apart from the rest of a model. Protobuf's own parser is the reference."""

import io
import os
import pickle
import threading

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

import numbakernels as nk
from numbakernels.onnx._parsing import parse

from ..checks.onnx_models import model_of

X = np.arange(1100, dtype="f4")
TYPED = {dtype: (X % 100).astype(dtype) for dtype in ("f2", "f4", "f8", "i1", "u1", "i8")}


def adding_model():
    return model_of("s = Add(x, small) y = Add(s, large)", "float[1100] x", small=np.ones(1, "f4"), large=2 * X)


def test_large_tensors_of_the_usual_types_are_set_apart():
    model = model_of("y = Relu(image)", small=X[:1024], **TYPED)
    model.graph.initializer.append(helper.make_tensor("listed", onnx.TensorProto.FLOAT, X.shape, X))
    parsed = parse(io.BytesIO(model.SerializeToString()))
    assert list(parsed.weights) == [1, 2, 3, 4, 5]
    for position, weight in parsed.weights.items():
        np.testing.assert_array_equal(weight, numpy_helper.to_array(model.graph.initializer[position]), strict=True)
        assert weight.flags.aligned and not weight.flags.writeable
        assert not parsed.proto.graph.initializer[position].raw_data
    assert parsed.serialized() == model.SerializeToString()


def test_damaged_files_are_read_or_refused_as_by_protobuf():
    rng, stored = np.random.default_rng(0), adding_model().SerializeToString()
    start = stored.index((2 * X).tobytes())
    places = [*range(start), *range(start + X.nbytes, len(stored))]
    damaged = [stored[:place] + rng.bytes(1) + stored[place + 1 :] for place in places * 8]
    for content in [stored + stored, *damaged, *(stored[:place] for place in [*places, start + 9])]:
        try:
            expected = onnx.ModelProto.FromString(content)
        except DecodeError:
            with pytest.raises(DecodeError):
                parse(io.BytesIO(content))
        else:
            assert parse(io.BytesIO(content)).serialized() == expected.SerializeToString()


@pytest.mark.parametrize("is_external", [False, True])
def test_a_pickle_holds_the_weights_of_a_file_that_is_gone(tmp_path, is_external):
    onnx.save(adding_model(), tmp_path / "model", "protobuf", save_as_external_data=is_external, size_threshold=0)
    model = nk.onnx.load(tmp_path / "model")
    for path in tmp_path.iterdir():
        path.unlink()
    np.testing.assert_array_equal(model(X), 3 * X + 1)
    revive, (version, _, stored) = pickle.loads(pickle.dumps(model.__reduce__()))
    np.testing.assert_array_equal(revive(version, "another process's token", stored)(X), 3 * X + 1)


def test_a_weight_of_another_size_than_it_declares():
    model = adding_model()
    model.graph.initializer[1].dims[0] += 1
    with pytest.raises(ValueError, match='"large" does not hold'):
        nk.onnx.load(model.SerializeToString())


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    threading.Thread(target=path.write_bytes, args=[adding_model().SerializeToString()], daemon=True).start()
    np.testing.assert_array_equal(nk.onnx.load(path)(X), 3 * X + 1)
