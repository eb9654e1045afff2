"""Each decision that Python makes is written, guarded or refused."""

import math

import numpy as np
import pytest
import tensorflow as tf
import torch
from drafts import Function, assert_same, drafted, in_a_graph
from support import normal
from torch import nn
from torch.nn import functional as F

from layerparity import Input, TranslationError, assert_parity

pytestmark = pytest.mark.filterwarnings("ignore")
FRAMES = Input(batch=(1, 3), time=(2, 24), features=8)
RAISED = (ValueError, tf.errors.InvalidArgumentError)


def padded_and_cut(x, own):
    spare = -x.size(1) % 4
    if spare:
        x = F.pad(x, (0, 0, 0, spare))
    x = x.unflatten(1, (-1, 4)).softmax(2).flatten(1, 2)
    return x[:, :-spare] if spare else x


def optional_mask(x, own):
    mask = None if x.size(0) == 1 else x.mean(0) > 0
    x = x.tanh()
    return x if mask is None else x * mask


def two_branches(x, own):
    if x.size(1) % 2:
        x = x.tanh()
    if x.size(1) > 15:
        x = x.exp()
    return x


def recurrent(x, own):
    state, frames = None, []
    for step in range(x.size(1)):
        state = own.cell(x[:, step], state)
        frames.append(state)
    return torch.stack(frames, 1)


def backwards(x, own):
    states = [x.new_zeros(x.size(0), 8)]
    for step in reversed(range(x.size(1))):
        states.append((states[-1] + x[:, step]).tanh())
    return torch.stack(states[::-1], 1) + states[-1][:, None]


def with_the_chunk_before(x, own):
    done, before = [], None
    for chunk in x.split(4, 1):
        keys = chunk if before is None else torch.cat([before, chunk], 1)
        done.append((chunk @ keys.mT).softmax(-1) @ keys)
        before = chunk
    return torch.cat(done, 1)


def from_the_third(x, own):
    frames = [x[:, 0]]
    for step in range(2, x.size(1)):
        frames.append(frames[-1] * 0.5 + x[:, step])
    return torch.stack(frames, 1)


def two_comprehensions(x, own):
    chunks = [x[:, start : start + 256] for start in range(0, x.size(1), 256)]
    return torch.cat([own.dense(chunk).softmax(1) for chunk in chunks], 1)


def ragged(x, own):
    done = []
    for count, chunk in enumerate(x.split(5, 1)):
        if chunk.size(1) < 5:
            chunk = chunk * 2
        done.append(chunk.cumsum(1) + count)
    return torch.cat(done, 1)


def through_views(x, own):
    tail, flat = x[:, 20:], x.view(-1)
    tail.mul_(2)
    x[:, 0] += 1
    flat[1::2].neg_()
    return x + flat.view_as(x) + tail.sum()


class Flagged(nn.Module):
    def forward(self, x, is_long):
        return x.softmax(1 if is_long else 2)


WRITTEN = {
    "one size": lambda x, own: own.dense(x) if x.size(1) == 19 else own.dense(x) + 1,
    "a number": lambda x, _: x * (2.0 if x.size(1) > 10 else 3.0),
    "an inner size": lambda x, _: x.exp() if x[:, ::3].size(1) == 7 else x,
    "a set of sizes": lambda x, _: x.exp() if x.size(1) in {13, 19, 22} else x,
    "a flag passed down": lambda x, own: own.flagged(x, x.size(1) > 10),
    "a squeeze": lambda x, _: x.squeeze(0).sum(0).sum(),
    "a width that changes its sign": lambda x, _: F.pad(x, (0, 0, 0, 10 - x.size(1))),
    "a float before a size": lambda x, _: x.sum(1) * (1.0 / x.size(1)),
    "a step far beyond": lambda x, _: x * math.ceil(x.size(1) / 256),
    "a sum of frames": lambda x, _: sum(frame.tanh() for frame in x.unbind(1)),
    "each item": lambda x, _: torch.stack([item.softmax(0) for item in x]),
    **{
        each.__name__: each
        for each in (
            padded_and_cut,
            optional_mask,
            two_branches,
            recurrent,
            backwards,
            with_the_chunk_before,
            from_the_third,
            two_comprehensions,
            ragged,
            through_views,
        )
    },
}


@pytest.mark.parametrize("name", WRITTEN)
def test_it_is_written_and_holds_at_every_size(name):
    module = Function(WRITTEN[name], cell=nn.GRUCell(8, 8), flagged=Flagged())
    draft = drafted(module, FRAMES)
    print(draft.source)
    graph = in_a_graph(draft.model, None, None, 8)
    for time in (*range(2, 31), 300):
        assert_same(module, graph, normal(1 + time % 3, time, 8, seed=time))
    for batch, time in ((1, 2), (2, 19), (1, 21), (4, 30)):
        assert_same(module, draft.model, normal(batch, time, 8))


def test_gradients_pass_through_a_loop_in_a_graph():
    module = Function(recurrent, cell=nn.GRUCell(8, 8))
    port, x = drafted(module, FRAMES).model, normal(2, 5, 8)
    given, tensor = tf.constant(x), torch.tensor(x, requires_grad=True)
    with tf.GradientTape() as tape:
        tape.watch(given)
        y = in_a_graph(port, None, None, 8)(given)
    module(tensor).sum().backward()
    np.testing.assert_allclose(tape.gradient(y, given), tensor.grad, atol=1e-6)


GAINS = {100: 2.0, 200: 3.0}
# Each with a length that it holds for, and one that it does not.
GUARDED = {
    "above": (lambda x, _: -x if x.size(1) > 500 else x, 500, 501),
    "just above": (lambda x, _: -x if x.size(1) > 26 else x, 26, 27),
    "below": (lambda x, _: -x if x.size(1) == 1 else x, 40, 1),
    "one size beyond": (lambda x, _: -x if x.size(1) == 197 else x, 198, 197),
    "a key": (lambda x, _: x * GAINS.get(x.size(1), 1.0), 101, 200),
    "a count": (lambda x, _: x.split(30_000, 1)[0].exp(), 200, 30_001),
    "a list's length": (lambda x, _: torch.cat([x] * (1 + x.size(1) // 100), 1), 99, 100),
    "a count of values": (lambda x, _: -x if x.shape.numel() > 2000 else x, 250, 251),
    "a tensor of sizes": (lambda x, _: -x if torch.tensor(x.size(1)) > 100 else x, 100, 101),
    "windows": (lambda x, _: sum(F.pad(x.mT, (0, 99)).unfold(2, 100, 100).unbind(2)), 100, 101),
    "a cut": (lambda x, _: x if x[:, :100].size(1) == x.size(1) else -x, 100, 101),
}


@pytest.mark.parametrize("name", GUARDED)
def test_beyond_the_ranges_it_raises_with_the_line(name):
    function, held, other = GUARDED[name]
    module = Function(function)
    eager = drafted(module, FRAMES).model
    for port in (eager, in_a_graph(eager, None, None, 8)):
        assert_same(module, port, normal(1, held, 8))
        with pytest.raises(RAISED, match=f"test_decisions.py:{function.__code__.co_firstlineno}"):
            port(tf.constant(normal(1, other, 8)))


def halved_until_short(x, _):
    while x.size(1) > 1:
        x = x[:, 1:] + x[:, :-1]
    return x


def through_a_transposition(x, _):
    x.mT[:, 0] = 0
    return x


def counting(x, own):
    own.calls += 1
    return x * 2 if own.calls > 1000 else x


def accumulating(x, own):
    own.total.add_(x.detach().mean())
    return x - own.total


REFUSED = {
    "cannot be followed": (
        lambda x, _: x * np.tanh(x.size(1)),
        lambda x, _: -x if x.size(1) & 128 else x,
        lambda x, _: x * (1 + sum(n > 100 for n in torch.arange(x.size(1)).tolist())),
        halved_until_short,
    ),
    "a write through such a view": (through_a_transposition,),
    "which each call changes": (counting, accumulating),
}


@pytest.mark.parametrize(("why", "function"), [(w, f) for w in REFUSED for f in REFUSED[w]])
def test_the_rest_is_refused(why, function):
    module = Function(function, calls=0, total=torch.zeros(()))
    with pytest.raises(TranslationError, match=rf"test_decisions.py:\d+ .*{why}"):
        drafted(module, FRAMES)
    assert (module.calls, module.total) == (0, 0)


def test_a_cache_is_no_state():
    def cached(x, own):
        if own.table is None:
            own.table = torch.arange(8.0).sin()
        own.last = x
        return x + own.table

    module = Function(cached, table=None)
    assert_same(module, drafted(module, FRAMES).model, normal(2, 5, 8))


def test_a_decision_that_no_size_can_change_leaves_no_guard():
    def checking(x, _):
        return x if x.size(1) > 0 and x.size(1) == x.tanh().size(1) and x.size(2) == 8 else -x

    assert "another path" not in drafted(Function(checking), FRAMES).source


def test_a_fixed_axis_is_guarded_and_a_fixed_batch_is_not():
    module = Function(lambda x, _: x.sum(1) * np.tanh(x.size(1)))
    eager = drafted(module, Input(batch=1, time=5, features=8)).model
    for port in (eager, in_a_graph(eager, None, None, 8)):
        assert_same(module, port, normal(4, 5, 8))
        with pytest.raises(RAISED, match=r"x must have the shape \(None, 5, 8\)"):
            port(tf.constant(normal(1, 6, 8)))


def test_a_fixed_batch_is_guarded_if_it_matters():
    module = Function(lambda x, _: x * np.tanh(x.size(0)))
    with pytest.raises(ValueError, match=r"the shape \(2, None, 8\)"):
        drafted(module, Input(batch=2, time=(2, 5), features=8)).model(normal(3, 5, 8))


class Hashing(nn.Embedding):
    def forward(self, ids):
        return super().forward(ids * 1000 % 7)


@pytest.mark.parametrize("too_large", [2**33 + 5, 3_000_000], ids=["an input", "a product"])
def test_integers_never_wrap(too_large):
    module = Hashing(7, 2)
    port = drafted(module, Input(batch=(1, 2), time=(1, 4)).tokens(50)).model
    assert_same(module, port, np.array([[2_000_000]]))
    with pytest.raises(RAISED, match="does not fit in int32"):
        port(np.array([[too_large]]))


class Caching(nn.Linear):
    def forward(self, x, cache):
        cache[:, 0] = super().forward(x)[:, -1]
        return (x + cache[:, 1:], cache) if self.returns_it else x + cache[:, 1:]


def test_a_write_into_an_input_must_be_returned():
    module, cache = Caching(8, 8), Input(batch=(1, 3), two=2, features=8)
    module.returns_it = False
    with pytest.raises(TranslationError, match="writes into its input `cache`"):
        drafted(module, FRAMES, cache)
    module.returns_it = True
    assert_parity(
        module, drafted(module, FRAMES, cache).model, samples=[(normal(2, 3, 8), normal(2, 2, 8))]
    )
