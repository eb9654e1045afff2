"""A model in each kind of file, written as its framework's manual says."""

import warnings
from dataclasses import dataclass

import tensorflow as tf
import torch
from onnxruntime import quantization


def free_axes(array):
    """Batch and time."""
    return range(max(min(array.ndim - 1, 2), 1))


def saved_model(model, folder, *arrays):
    shapes = [[None if i in free_axes(a) else n for i, n in enumerate(a.shape)] for a in arrays]
    specs = [tf.TensorSpec(shape, a.dtype) for shape, a in zip(shapes, arrays, strict=True)]
    module = tf.Module()
    module.weights = [variable.value for variable in model.variables]
    function = tf.function(lambda *inputs: model(*inputs), input_signature=specs, autograph=False)
    tf.saved_model.save(module, str(folder / "model"), signatures=function)
    return folder / "model"


def litert(model, folder, *arrays, **settings):
    converter = tf.lite.TFLiteConverter.from_saved_model(str(saved_model(model, folder, *arrays)))
    if settings:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.target_spec.supported_types = settings.pop("types", [])
    vars(converter).update(settings)
    (folder / "model.tflite").write_bytes(converter.convert())
    return folder / "model.tflite"


def keras_file(model, folder, *arrays):
    model.save(folder / "model.keras")
    return folder / "model.keras"


def onnx_file(model, folder, *arrays):
    names = [f"input{index}" for index in range(len(arrays))]
    axes = {n: {i: f"axis{i}" for i in free_axes(a)} for n, a in zip(names, arrays, strict=True)}
    given, path = tuple(map(torch.tensor, arrays)), folder / "model.onnx"
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model, given, path, input_names=names, dynamic_axes=axes, dynamo=False, opset_version=20
        )
    return path


def quantised_onnx(model, folder, x, calibration=None, **settings):
    source, path = onnx_file(model, folder, x), folder / "int8.onnx"
    if calibration is None:
        quantization.quantize_dynamic(source, path)
        return path

    class Reader(quantization.CalibrationDataReader):
        batches = iter(calibration)

        def get_next(self):
            return next(({"input0": batch} for batch in self.batches), None)

    quantization.quantize_static(source, path, Reader(), **settings)
    return path


def program(model, folder, *arrays):
    shapes = [dict.fromkeys(free_axes(array), torch.export.Dim.AUTO) for array in arrays]
    exported = torch.export.export(model, tuple(map(torch.tensor, arrays)), dynamic_shapes=shapes)
    torch.export.save(exported, folder / "model.pt2")
    return folder / "model.pt2"


def torchscript(model, folder, *arrays):
    with warnings.catch_warnings(action="ignore"):
        torch.jit.script(model).save(folder / "final.zip")
    return folder / "final.zip"


@dataclass(frozen=True)
class Form:
    write: object
    is_torch: bool


FORMS = {
    "LiteRT": Form(litert, False),
    "SavedModel": Form(saved_model, False),
    ".keras": Form(keras_file, False),
    "ONNX": Form(onnx_file, True),
    ".pt2": Form(program, True),
    "TorchScript": Form(torchscript, True),
}
