"""One closed, typed description of what models compute, whatever framework they are written in.

`operations.py` defines each `Op` with its parameters, and `spellings.py` says what each framework
and file format calls them. Translation writes programs in these terms. Checking and diagnosis use
them to ask what kind of operation they have met, so that nothing else needs a list of raw names.

>>> op_of("conv1d") is op_of("CONV_2D") is Op.CONV
True
>>> argument_of("reduction_indices")
'axis'
"""

from parity_core.vocabulary import groups
from parity_core.vocabulary.operations import Family, Op, Type
from parity_core.vocabulary.spellings import argument_of, op_of, spellings_of

__all__ = ["Family", "Op", "Type", "argument_of", "groups", "op_of", "spellings_of"]
