"""What a passing check of a stream costs, beside its own steps and the whole runs."""

import torch
import transformers

from benchmarks.measuring import medians, show
from examples import streaming
from layerparity import Input, Stream, check
from layerparity.search.chunkings import Chunkings
from layerparity.search.planning import DEFAULT_EXAMPLES, cases_for
from layerparity.search.tokens import token_cases
from parity_core.backends import side_for
from parity_core.space import Space


def decoder(model, longest):
    def step(ids, cache):
        output = model(ids, past_key_values=cache)
        return output.logits, output.past_key_values

    ids = Input(batch=(1, 2), time=(1, longest)).tokens(model.config.vocab_size)
    return lambda ids: model(ids, use_cache=False).logits, Stream(step), ids


def by_hand(whole, stream, item):
    """A function that makes the runs of a check's own cases, in a plain loop."""
    space = Space([item])
    side = side_for(stream, space.conventions()[1])
    chunkings = Chunkings([side], space)
    cases = chunkings.planned(cases_for(space, (), DEFAULT_EXAMPLES, 0), 0)
    cases += chunkings.more(token_cases([side], space, 0))
    runs = [(torch.tensor(space.arrays(x)[0]), chunkings.sizes(side, x)) for x in cases]

    @torch.no_grad()
    def run():
        for x, sizes in runs:
            whole(x)
            state = stream.state(len(x)) if stream.state else None
            for chunk in x.split(sizes, 1):
                _, state = stream.step(chunk, state)

    return run


def compare(name, whole, stream, item, repeats):
    def checked():
        assert check(whole, stream, item)

    ours, plain = medians(checked, by_hand(whole, stream, item), repeats=repeats, warm_ups=1)
    show(name, f"{ours / plain:.2f}x its steps and whole runs ({ours:.1f} s)", "at most 1.5x")


if __name__ == "__main__":
    torch.manual_seed(0)
    compare("the example's front end", *streaming.fixed(), repeats=5)
    config = transformers.GPT2Config(vocab_size=1000, n_embd=256, n_layer=4, n_head=4)
    small = transformers.GPT2LMHeadModel(config).eval()
    compare("a GPT-2 of 4M weights, up to 48 tokens", *decoder(small, 48), repeats=3)
    published = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
    compare("distilgpt2, up to 16 tokens", *decoder(published, 16), repeats=1)
