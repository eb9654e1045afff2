"""Published models, fetched by their hub names."""

import subprocess
import wave

import keras
import numpy as np
import transformers
from support import ROOT, python

import impl_tf  # noqa: F401  Registers the layer with Keras.
import layerparity
from layerparity.cli import main


def test_whisper_gives_the_same_transcript(tmp_path):
    speech = tmp_path / "speech.wav"
    subprocess.run(
        ["espeak-ng", "-s", "140", "-w", speech, "Hello, how are you today?"], check=True
    )
    done = python(ROOT / "examples" / "whisper_transcript.py", speech)
    assert done.returncode == 0, done.stderr
    alone, mixed = (line.partition(":")[2].strip() for line in done.stdout.splitlines())
    assert alone == mixed and "how are you" in mixed.lower()


KERAS_ALONE = """
import sys, numpy as np
from model import load
model, features, ids = load(), np.load("features.npy"), [50258, 50259, 50359, 50363]
while ids[-1] != 50257 and len(ids) < 40:
    ids.append(int(np.argmax(model(features, decoder_input_ids=np.array([ids]))["logits"][0, -1])))
assert "torch" not in sys.modules
print(*ids)
"""


def test_whisper_translated_gives_the_same_transcript(tmp_path):
    name, speech = "openai/whisper-tiny", tmp_path / "speech.wav"
    subprocess.run(
        ["espeak-ng", "-s", "140", "-w", speech, "Hello, how are you today?"], check=True
    )
    processor = transformers.WhisperProcessor.from_pretrained(name)
    original = transformers.WhisperForConditionalGeneration.from_pretrained(name).float()
    with wave.open(str(speech)) as file:
        samples = np.frombuffer(file.readframes(-1), np.int16) / 2**15
        times = np.arange(0, len(samples), file.getframerate() / 16_000)
    audio = np.interp(times, np.arange(len(samples)), samples)
    features = processor(audio, sampling_rate=16_000, return_tensors="pt").input_features
    frames = layerparity.Input(batch=1, bins=80, time=3000).within(-1, 1)
    ids = (
        layerparity.Input(batch=1, target=(4, 6)).tokens(51_865).keyword("decoder_input_ids", None)
    )
    assert layerparity.translate(original, frames, ids, to=tmp_path / "out", examples=0).ok
    np.save(tmp_path / "out" / "features.npy", features)
    done = python("-c", KERAS_ALONE, cwd=tmp_path / "out")
    ours = processor.decode([*map(int, done.stdout.split())], skip_special_tokens=True)
    theirs = processor.decode(
        original.generate(features, language="en")[0], skip_special_tokens=True
    )
    assert ours == theirs and "how are you" in ours.lower(), done.stderr


def test_parakeet_matches_transformers(tmp_path):
    name = "nvidia/parakeet-ctc-0.6b"
    assert main(["convert", name, str(tmp_path / "front_end.keras")]) == 0
    port = keras.saving.load_model(tmp_path / "front_end.keras")
    original = transformers.ParakeetForCTC.from_pretrained(
        name, dtype="float32"
    ).encoder.subsampling
    x = layerparity.Input(batch=(1, 2), time=(1, 400), features=80)
    print(layerparity.assert_parity(original, lambda x: port(x)[0], x))
