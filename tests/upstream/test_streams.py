"""Real streaming and cached models against their whole runs."""

import runpy

import numpy as np
import pytest
import torch
import transformers
from corpus.weights import randomized
from upstream.libraries import without_compiled_parts

from layerparity import Input, Lengths, Stream, check, translate

without_compiled_parts()

IDS = Input(batch=(1, 3), time=(1, 24)).tokens(30)
SIZES = {"vocab_size": 30, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}


def assert_carried(report, layer, file):
    print(report)
    assert (report.verdict, report.cause) == ("different", "state")
    assert "single chunk agrees" in report.evidence
    assert report.layer.startswith(layer)
    assert report.port_layer.startswith(layer)
    assert file in report.port_source


def emformer(slip):
    from torchaudio.models import Emformer

    sizes = {"left_context_length": 3, "right_context_length": 2, "max_memory_size": 2}
    model = randomized(Emformer(8, 2, 16, 2, segment_length=4, **sizes)).eval()

    def lengths(x):
        return torch.full((len(x),), x.shape[1])

    def step(chunk, states):
        output, _, states = model.infer(chunk, lengths(chunk), states)
        if slip:  # The second layer's cached keys and values change places.
            states[1][1], states[1][2] = states[1][2], states[1][1]
        return output, states

    stream = Stream(step, chunk=4, lookahead=2, short_last=False)
    frames = Input(batch=(1, 3), time=(6, 42), features=8)
    return check(lambda x: model(x, lengths(x) - 2)[0], stream, frames)


def test_emformer_streams_as_it_runs_whole():
    report = emformer(slip=False)
    assert report.ok, report
    assert report.sizes["time"] == (6, 42)


def test_a_slip_in_emformers_cache_is_placed():
    report = emformer(slip=True)
    assert_carried(report, "emformer_layers.1.attention", "emformer.py")
    assert (report.chunks, report.first_chunk, report.first_frame) == ([4, 4], 2, 4)


def decoder(name, **settings):
    config = transformers.AutoConfig.for_model(name, **SIZES, **settings)
    return randomized(transformers.AutoModelForCausalLM.from_config(config)).eval()


def on_its_cache(model, edit=lambda cache: None, **keywords):
    def step(ids, cache):
        given = {name: make(ids) for name, make in keywords.items()}
        output = model(ids, past_key_values=cache, use_cache=True, **given)
        edit(output.past_key_values)
        return output.logits, output.past_key_values

    return lambda ids: model(ids, use_cache=False).logits, step


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("gpt2", {}),
        ("mistral", {"sliding_window": 6, "num_key_value_heads": 2, "intermediate_size": 24}),
    ],
)
def test_a_decoder_on_its_cache_is_equal(name, settings):
    model = decoder(name, **settings)
    whole, step = on_its_cache(model)
    for state in (None, transformers.DynamicCache(config=model.config)):
        report = check(whole, Stream(step, state), IDS)
        assert report.ok, report


def test_positions_that_start_anew_in_each_chunk_are_placed():
    model = decoder("gpt2")
    whole, step = on_its_cache(model, position_ids=lambda ids: torch.arange(ids.shape[1])[None])
    report = check(whole, Stream(step), IDS)
    assert_carried(report, "transformer", "modeling_gpt2.py")
    assert (
        "position_embeds"
        in dict(report.faults[0].port_code)[int(report.port_source.split(":")[-1])]
    )


def test_a_window_that_forgets_a_frame_shows_only_past_its_limit():
    model = decoder("mistral", sliding_window=6, num_key_value_heads=2, intermediate_size=24)

    def forget_the_oldest(cache):
        layer = cache.layers[1]
        if layer.values.shape[2] == 5:
            layer.values = torch.cat([0 * layer.values[:, :, :1], layer.values[:, :, 1:]], 2)

    whole, step = on_its_cache(model, forget_the_oldest)
    report = check(whole, Stream(step), IDS)
    assert_carried(report, "model.layers.1.self_attn", "modeling_mistral.py")
    assert (report.shape["time"], report.first_frame) == (6, 5)


@pytest.mark.parametrize("counts_padding", [False, True])
def test_a_left_padded_batch_on_a_cache(counts_padding):
    model = decoder("gpt2")

    def positions(mask):
        return (mask.cumsum(1) - 1).clamp(min=0)

    def whole(ids, mask):
        return model(ids, attention_mask=mask, position_ids=positions(mask)).logits

    def step(ids, mask, state):
        cache, mask = state[0], torch.cat([state[1], mask], 1)
        at = None if counts_padding else positions(mask)[:, -ids.shape[1] :]
        output = model(ids, past_key_values=cache, attention_mask=mask, position_ids=at)
        return output.logits, (output.past_key_values, mask)

    stream = Stream(step, lambda batch: (None, np.zeros((batch, 0), "int64")))
    report = check(whole, stream, IDS, Lengths(side="left").as_mask())
    assert report.verdict == ("different" if counts_padding else "equal"), report


def test_whispers_decoder_is_translated_with_its_cache_and_streams(tmp_path):
    whisper = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    whisper.eval()

    def decode(ids, audio, past):
        cache = transformers.DynamicCache(past)
        cache = transformers.EncoderDecoderCache(cache, transformers.DynamicCache())
        hidden = whisper.model.decoder(ids, encoder_hidden_states=audio, past_key_values=cache)
        layers = cache.self_attention_cache.layers
        return whisper.proj_out(hidden.last_hidden_state), [(x.keys, x.values) for x in layers]

    ids = Input(batch=(1, 2), time=(1, 12)).tokens(whisper.config.vocab_size)
    audio = Input(batch=(1, 2), frames=(4, 20), features=384)
    past = Input(batch=(1, 2), heads=6, past=(0, 12), size=64)
    report = translate(decode, ids, audio, [(past, past)] * 4, to=tmp_path / "port", training=False)
    assert report.ok

    def whole(ids, audio):
        return whisper(decoder_input_ids=ids, encoder_outputs=(audio,), use_cache=False).logits

    def empty(batch):
        return [(np.zeros((batch, 6, 0, 64)),) * 2] * 4

    port = runpy.run_path(str(tmp_path / "port" / "model.py"))["load"]()
    report = check(whole, Stream(port, empty, chunk=(1, 4)), ids, audio)
    print(report)
    assert report.ok
