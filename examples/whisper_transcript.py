"""Transcribe a WAV file with Whisper's front end in TensorFlow, and the rest in PyTorch."""

import sys
import wave

import numpy as np
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor
from transformers.modeling_outputs import BaseModelOutput

import layerparity

NAME, RATE = "openai/whisper-tiny", 16_000

with wave.open(sys.argv[1]) as file:
    if file.getsampwidth() != 2:
        sys.exit("pass a 16-bit WAV file")
    samples = np.frombuffer(file.readframes(-1), np.int16)[:: file.getnchannels()] / 2**15
    times = np.arange(0, len(samples), file.getframerate() / RATE)
audio = np.interp(times, np.arange(len(samples)), samples)

processor = WhisperProcessor.from_pretrained(NAME)
model = WhisperForConditionalGeneration.from_pretrained(NAME).eval()
mel = processor(audio, sampling_rate=RATE, return_tensors="pt").input_features


def transcript(**inputs):
    tokens = model.generate(**inputs, language="en", max_new_tokens=100)
    return processor.batch_decode(tokens, skip_special_tokens=True)[0].strip()


front_end = layerparity.load(NAME, "tf")
frames, _ = front_end(mel.numpy().transpose(0, 2, 1))

encoder = model.model.encoder
with torch.no_grad():
    hidden = torch.from_numpy(frames.numpy()) + encoder.embed_positions.weight
    for layer in encoder.layers:
        hidden = layer(hidden, None)
    encoded = BaseModelOutput(encoder.layer_norm(hidden))

print("PyTorch alone:       ", transcript(input_features=mel))
print("TensorFlow front end:", transcript(encoder_outputs=encoded))
