"""Published models, fetched by their hub names."""

import subprocess

import keras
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


def test_parakeet_matches_transformers(tmp_path):
    name = "nvidia/parakeet-ctc-0.6b"
    assert main(["convert", name, str(tmp_path / "front_end.keras")]) == 0
    port = keras.saving.load_model(tmp_path / "front_end.keras")
    original = transformers.ParakeetForCTC.from_pretrained(
        name, dtype="float32"
    ).encoder.subsampling
    x = layerparity.Input(batch=(1, 2), time=(1, 400), features=80)
    print(layerparity.assert_parity(original, lambda x: port(x)[0], x))
