"""How alike two tensors' names are, when each follows its own framework's habits.

`blocks.2.attn.q_proj.weight` and `block_2/attention/query/kernel` should count as the same. So a
name is split into words and numbers, synonyms become one word, and words that say nothing are
dropped. Half of the score is then the share of words that both have, and half is for ending in the
same word. Names with other numbers are of other layers, however alike they are.
"""

import re
from collections.abc import Sequence

Words = tuple[str, ...]

# Below this, two names are alike only by chance.
TELLING = 0.5
# The score is multiplied by this if the numbers differ, which keeps it just below `TELLING`.
OTHER_NUMBERS = 0.45

FILLERS = frozenset(
    """weight kernel gamma scale embeddings embedding table proj layer layers running moving
    parametrizations model""".split()
)
SYNONYMS = {
    "q": "query",
    "k": "key",
    "v": "value",
    "o": "out",
    "output": "out",
    "attn": "attention",
    "ln": "norm",
    "layernorm": "norm",
    "normalization": "norm",
    "beta": "bias",
    "offset": "bias",
    "var": "variance",
    "blocks": "block",
    # torch's parametrised weight norm, for what used to be weight_g and weight_v.
    "original0": "g",
    "original1": "value",
}
# Every layer has these, so they do not tell which layer it is.
ROLE_WORDS = ("bias", "mean", "variance")


def words_in(parts: Sequence[str]) -> Words:
    found = re.findall(r"original[01]|[a-z]+|\d+", " ".join(parts).lower())
    return tuple(SYNONYMS.get(word, word) for word in found if word not in FILLERS)


def likeness(a: Words, b: Words) -> float:
    """From 0 to 1."""
    ours, theirs = _telling_words(a), _telling_words(b)
    if not (ours and theirs):
        return 0.0
    in_common = len(set(ours) & set(theirs)) / len({*ours, *theirs})
    same_ending = 1 if ours[-1] == theirs[-1] else 0
    score = (in_common + same_ending) / 2
    return score if _numbers(a) == _numbers(b) else score * OTHER_NUMBERS


def _telling_words(words: Words) -> list[str]:
    return [word for word in words if not word.isdigit() and word not in ROLE_WORDS]


def _numbers(words: Words) -> list[str]:
    return [word for word in words if word.isdigit()]
