"""Export the Keras port in `out` to LiteRT: as it is, and with its weights in int8."""

import runpy
from pathlib import Path

import tensorflow as tf

model = runpy.run_path("out/model.py")["load"]()
model.export("saved_model", verbose=False)

converter = tf.lite.TFLiteConverter.from_saved_model("saved_model")
Path("float32.tflite").write_bytes(converter.convert())

converter.optimizations = [tf.lite.Optimize.DEFAULT]
Path("int8.tflite").write_bytes(converter.convert())
