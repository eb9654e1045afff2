"""Every operation, with the names and types of its parameters.

The meanings are torch's. Nothing is left to a default: axes count from 0, a window's settings are
given for each of its axes, and an epsilon is a number. A result's type and shape are not arguments,
since each value of a program carries its own. Convolutions, norms, attention and recurrence stay
whole, so that source written from them can be read.
"""

from collections.abc import Mapping
from enum import Enum, auto


class Type(Enum):
    """What an argument may be. A number may be a plain one, or a size that a step has computed."""

    TENSOR = auto()
    OPTIONAL_TENSOR = auto()
    TENSORS = auto()
    OPERAND = auto()  # A tensor or a number.
    NUMBER = auto()
    OPTIONAL_NUMBER = auto()
    NUMBERS = auto()
    AXIS = auto()  # Of the first tensor.
    AXES = auto()
    NEW_AXES = auto()  # Of the result.
    COUNT = auto()  # A whole number that never varies.
    FLAG = auto()
    TEXT = auto()
    WIDTHS = auto()  # For each axis, a pair of numbers: before and after.
    INDICES = auto()  # Slices, numbers, tensors, lists of numbers, and None for a new axis.
    BLOCK = auto()  # Steps of its own, which run as often as the operation says.
    ANYTHING = auto()


TENSOR, OPTIONAL_TENSOR, TENSORS = Type.TENSOR, Type.OPTIONAL_TENSOR, Type.TENSORS
OPERAND, NUMBER, NUMBERS = Type.OPERAND, Type.NUMBER, Type.NUMBERS
OPTIONAL_NUMBER, COUNT, FLAG, TEXT = Type.OPTIONAL_NUMBER, Type.COUNT, Type.FLAG, Type.TEXT
AXIS, AXES, NEW_AXES, WIDTHS = Type.AXIS, Type.AXES, Type.NEW_AXES, Type.WIDTHS
INDICES, BLOCK, ANYTHING = Type.INDICES, Type.BLOCK, Type.ANYTHING


class Family(Enum):
    """How an operation relates to the axes of its operands. The layout pass goes by it."""

    POINTWISE = auto()  # Each element of `x` by itself.
    BROADCASTING = auto()  # Each element of several operands, which broadcast.
    REDUCING = auto()  # It removes `axes`, or leaves them with size 1.
    ALONG = auto()  # It works along an `axis` or `axes`, and keeps all axes.
    TRAILING = auto()  # It works on the last axes.
    OF_CHANNELS = auto()  # Its axes are a batch, channels and those of a window.
    OTHER = auto()
    OF_PROGRAMS = auto()  # No framework has it. It says where a program's values come from.
    SEEN_ONLY = auto()  # A check may meet it, but no program holds it.


class Definition:
    def __init__(self, family: Family, **parameters: Type) -> None:
        self.family, self.parameters = family, parameters


def _pointwise(**settings: Type) -> Definition:
    return Definition(Family.POINTWISE, x=TENSOR, **settings)


def _binary() -> Definition:
    return Definition(Family.BROADCASTING, x=OPERAND, y=OPERAND)


def _reducing(**settings: Type) -> Definition:
    return Definition(Family.REDUCING, x=TENSOR, axes=AXES, keepdims=FLAG, **settings)


def _along(**settings: Type) -> Definition:
    return Definition(Family.ALONG, x=TENSOR, **settings)


def _trailing(**settings: Type) -> Definition:
    return Definition(Family.TRAILING, x=TENSOR, **settings)


def _of_channels(**settings: Type) -> Definition:
    """Weights keep torch's axis order, wherever the channels of `x` are."""
    return Definition(Family.OF_CHANNELS, x=TENSOR, **settings, channels_last=FLAG)


def _other(**parameters: Type) -> Definition:
    return Definition(Family.OTHER, **parameters)


def _seen_only() -> Definition:
    return Definition(Family.SEEN_ONLY)


_WINDOW = {"strides": NUMBERS, "padding": WIDTHS, "dilations": NUMBERS}
_AFFINE = {"scale": OPTIONAL_TENSOR, "offset": OPTIONAL_TENSOR, "epsilon": NUMBER}
_CELL = {
    "kernel": TENSOR,
    "recurrent_kernel": TENSOR,
    "bias": OPTIONAL_TENSOR,
    "recurrent_bias": OPTIONAL_TENSOR,
}


class Op(Enum):
    # Functions of one number
    ABS = _pointwise()
    NEG = _pointwise()
    RECIPROCAL = _pointwise()
    SQUARE = _pointwise()
    SQRT = _pointwise()
    RSQRT = _pointwise()
    EXP = _pointwise()
    EXPM1 = _pointwise()
    LOG = _pointwise()
    LOG2 = _pointwise()
    LOG10 = _pointwise()
    LOG1P = _pointwise()
    ERF = _pointwise()
    SIN = _pointwise()
    COS = _pointwise()
    TAN = _pointwise()
    SINH = _pointwise()
    COSH = _pointwise()
    ASIN = _pointwise()
    ACOS = _pointwise()
    ATAN = _pointwise()
    ASINH = _pointwise()
    ACOSH = _pointwise()
    ATANH = _pointwise()
    FLOOR = _pointwise()
    CEIL = _pointwise()
    ROUND = _pointwise()
    TRUNC = _pointwise()
    SIGN = _pointwise()
    NOT = _pointwise()
    ISNAN = _pointwise()
    ISINF = _pointwise()
    ISFINITE = _pointwise()
    STOP_GRADIENT = _pointwise()
    CAST = _pointwise()  # To the result's type, which may be its own.

    # Activations
    RELU = _pointwise()
    RELU6 = _pointwise()
    LEAKY_RELU = _pointwise(slope=NUMBER)
    ELU = _pointwise(alpha=NUMBER)
    SELU = _pointwise()
    GELU = _pointwise(approximate=FLAG)
    SILU = _pointwise()
    MISH = _pointwise()
    TANH = _pointwise()
    SIGMOID = _pointwise()
    LOG_SIGMOID = _pointwise()
    HARD_SIGMOID = _pointwise()
    HARD_SWISH = _pointwise()
    SOFTSIGN = _pointwise()
    SOFTPLUS = _pointwise(beta=NUMBER)
    PRELU = _of_channels(slope=TENSOR)
    GLU = _along(axis=AXIS)
    SOFTMAX = _along(axis=AXIS)
    LOG_SOFTMAX = _along(axis=AXIS)

    # Arithmetic and comparisons
    ADD = _binary()
    SUB = _binary()
    MUL = _binary()
    DIV = _binary()
    FLOOR_DIV = _binary()
    TRUNC_DIV = _binary()
    MOD = _binary()  # With the sign of `y`.
    POW = _binary()
    MAXIMUM = _binary()
    MINIMUM = _binary()
    LOGADDEXP = _binary()
    ATAN2 = _binary()
    SHIFT_LEFT = _binary()
    SHIFT_RIGHT = _binary()
    AND = _binary()
    OR = _binary()
    XOR = _binary()
    EQUAL = _binary()
    NOT_EQUAL = _binary()
    LESS = _binary()
    LESS_EQUAL = _binary()
    GREATER = _binary()
    GREATER_EQUAL = _binary()
    CLIP = Definition(Family.BROADCASTING, x=TENSOR, low=OPERAND, high=OPERAND)
    WHERE = Definition(Family.BROADCASTING, condition=TENSOR, x=OPERAND, y=OPERAND)

    # Along axes
    SUM = _reducing()
    MEAN = _reducing()
    PROD = _reducing()
    MAX = _reducing()
    MIN = _reducing()
    ALL = _reducing()
    ANY = _reducing()
    ARGMAX = _reducing()
    ARGMIN = _reducing()
    LOGSUMEXP = _reducing()
    VARIANCE = _reducing(correction=NUMBER)  # It divides by the count less `correction`.
    STD = _reducing(correction=NUMBER)
    NORM = _reducing(order=NUMBER)
    NORMALIZE = _along(axis=AXIS, order=NUMBER, epsilon=NUMBER)
    CUMSUM = _along(axis=AXIS)
    CUMPROD = _along(axis=AXIS)
    TOP_K = _along(axis=AXIS, k=NUMBER, largest=FLAG)  # It gives values and positions.

    # Products and spectra. A complex tensor is its two parts, and a transform is of the last axis.
    MATMUL = _other(x=TENSOR, y=TENSOR)
    ADD_MATMUL = _other(addend=TENSOR, x=TENSOR, y=TENSOR, beta=NUMBER, alpha=NUMBER)
    # The rows of `x` in groups, which end at `ends`, each times its own of the `matrices`.
    GROUPED_MATMUL = _other(x=TENSOR, matrices=TENSOR, ends=TENSOR)
    OUTER = _other(x=TENSOR, y=TENSOR)
    EINSUM = _other(equation=TEXT, operands=TENSORS)
    RFFT = _trailing(length=NUMBER)
    FFT = _other(real=TENSOR, imag=TENSOR)
    IRFFT = _other(real=TENSOR, imag=TENSOR, length=NUMBER)

    # Shapes. A size of -1 is whatever is left, or whatever `x` has there.
    PERMUTE = _other(x=TENSOR, order=AXES)
    UNSQUEEZE = _other(x=TENSOR, axes=NEW_AXES)
    SQUEEZE = _other(x=TENSOR, axes=AXES)
    RESHAPE = _other(x=TENSOR, shape=NUMBERS)
    RESHAPE_LIKE = _other(x=TENSOR, like=TENSOR)
    FLATTEN = _other(x=TENSOR, axes=AXES)
    UNFLATTEN = _other(x=TENSOR, axis=AXIS, sizes=NUMBERS)
    BROADCAST = _other(x=TENSOR, shape=NUMBERS)
    BROADCAST_LIKE = _other(x=TENSOR, like=TENSOR)
    TILE = _other(x=TENSOR, counts=NUMBERS)
    REPEAT_EACH = _along(axis=AXIS, count=NUMBER)
    ROLL = _along(axes=AXES, shifts=NUMBERS)
    CONCAT = _other(tensors=TENSORS, axis=AXIS)
    STACK = _other(tensors=TENSORS, axis=COUNT)
    TRIANGLE = _other(x=TENSOR, diagonal=NUMBER, is_upper=FLAG)
    PAD = _other(x=TENSOR, widths=WIDTHS, mode=TEXT, value=NUMBER)  # A negative width cuts.
    WINDOWS = _other(x=TENSOR, axis=AXIS, size=NUMBER, step=NUMBER)  # Along a new last axis.
    PIXEL_SHUFFLE = _of_channels(factor=NUMBER)

    # Parts of a tensor
    INDEX = _other(x=TENSOR, indices=INDICES)
    SLICE = _other(x=TENSOR, indices=INDICES)  # One slice or position for each axis.
    TAKE = _other(x=TENSOR, axes=AXES, indices=INDICES)  # A tensor or a list for each of `axes`.
    SPLIT = _other(x=TENSOR, axis=AXIS, sizes=NUMBERS)  # The last part takes what is left.
    CHUNK = _along(axis=AXIS, count=NUMBER)
    UNBIND = _other(x=TENSOR, axis=AXIS)
    GATHER = _other(x=TENSOR, axis=AXIS, indices=TENSOR, broadcasts=FLAG)
    SCATTER = _other(x=TENSOR, axis=AXIS, indices=TENSOR, values=OPERAND, adds=FLAG)
    ADD_AT = _other(x=TENSOR, indices=TENSORS, values=TENSOR)  # By one for each first axis.
    ASSIGN = _other(x=TENSOR, indices=INDICES, value=OPERAND)  # It gives a changed copy.

    # New tensors
    CONSTANT = _other(data=ANYTHING)  # A number, or nested lists of them.
    FULL = _other(shape=NUMBERS, value=OPERAND)
    FULL_LIKE = _pointwise(value=OPERAND)
    ARANGE = _other(start=OPERAND, stop=OPERAND, step=OPERAND)
    LINSPACE = _other(start=OPERAND, stop=OPERAND, count=NUMBER)
    EYE = _other(rows=NUMBER, columns=NUMBER)
    MESHGRID = _other(vectors=TENSORS, indexing=TEXT)
    ONE_HOT = _other(x=TENSOR, classes=NUMBER)
    ITEM = _other(x=TENSOR)  # The number in a tensor of one element.
    UNIFORM = _other(shape=NUMBERS)  # Random numbers from 0 to 1.
    NORMAL = _other(shape=NUMBERS)  # Random numbers with mean 0 and deviation 1.

    # What layers do. A stock layer is one of these, with its own weights among the arguments.
    LINEAR = _trailing(kernel=TENSOR, bias=OPTIONAL_TENSOR)
    EMBEDDING = _other(x=TENSOR, table=TENSOR, padding_id=OPTIONAL_NUMBER)
    CONV = _of_channels(
        kernel=TENSOR, bias=OPTIONAL_TENSOR, **_WINDOW, groups=NUMBER, padding_mode=TEXT
    )
    CONV_TRANSPOSE = _of_channels(
        kernel=TENSOR, bias=OPTIONAL_TENSOR, **_WINDOW, groups=NUMBER, output_padding=NUMBERS
    )
    # What lets windows of this reach start at every stride, with the greater half at the end.
    SAME_PAD = _of_channels(size=NUMBERS, strides=NUMBERS, value=NUMBER)
    MAX_POOL = _of_channels(size=NUMBERS, **_WINDOW, ceil_mode=FLAG)
    AVG_POOL = _of_channels(size=NUMBERS, **_WINDOW, ceil_mode=FLAG, counts_padding=FLAG)
    ADAPTIVE_MAX_POOL = _along(axes=AXES, sizes=NUMBERS)
    ADAPTIVE_AVG_POOL = _along(axes=AXES, sizes=NUMBERS)
    # It has `sizes` or `factors`. With `exact_factors`, those place the samples as well.
    RESIZE = _along(
        axes=AXES, sizes=NUMBERS, factors=NUMBERS, mode=TEXT, align_corners=FLAG, exact_factors=FLAG
    )
    GRID_SAMPLE = _of_channels(grid=TENSOR, mode=TEXT, padding_mode=TEXT, align_corners=FLAG)
    # `momentum` is the share of the old statistics that a step keeps, or None if they stay.
    BATCH_NORM = _of_channels(
        mean=OPTIONAL_TENSOR, variance=OPTIONAL_TENSOR, **_AFFINE, momentum=OPTIONAL_NUMBER
    )
    GROUP_NORM = _of_channels(groups=NUMBER, **_AFFINE)
    LAYER_NORM = _trailing(rank=COUNT, **_AFFINE)  # Over the last `rank` axes.
    RMS_NORM = _trailing(rank=COUNT, **_AFFINE)
    WEIGHT_NORM = _other(direction=TENSOR, length=TENSOR, axes=AXES)
    DROPOUT = _pointwise(rate=NUMBER)
    CHANNEL_DROPOUT = _of_channels(rate=NUMBER)
    SHARED_DROPOUT = _along(axes=AXES, rate=NUMBER)  # It draws a number for each place in `axes`.
    ATTENTION = _other(
        query=TENSOR,
        key=TENSOR,
        value=TENSOR,
        mask=OPTIONAL_TENSOR,
        is_causal=FLAG,
        scale=OPTIONAL_NUMBER,
        rate=NUMBER,
        queries_per_key=COUNT,
    )
    LSTM_CELL = _other(x=TENSOR, state=TENSOR, cell=TENSOR, **_CELL)
    GRU_CELL = _other(x=TENSOR, state=TENSOR, **_CELL)
    # These three exist only as stock layers, whose weights are in their `Module.units`.
    MULTI_HEAD_ATTENTION = _other(
        query=TENSOR,
        key=TENSOR,
        value=TENSOR,
        padding_mask=OPTIONAL_TENSOR,  # Both masks are true, or not 0, where a key is hidden.
        mask=OPTIONAL_TENSOR,
        heads=COUNT,
        head_size=COUNT,
        rate=NUMBER,
        has_bias=FLAG,
        averages_scores=FLAG,
        batch_first=FLAG,
    )
    RECURRENT = _other(
        x=TENSOR,
        states=TENSORS,
        lengths=OPTIONAL_TENSOR,
        cell=TEXT,  # "lstm", "gru", "tanh" or "relu"
        hidden_size=COUNT,
        depth=COUNT,
        is_bidirectional=FLAG,
        has_bias=FLAG,
        rate=NUMBER,
        batch_first=FLAG,
    )

    # The batch is first. Where `mask` is false the state stays, and the output is 0 or repeats.
    MASKED_RECURRENT = _other(
        x=TENSOR,
        states=TENSORS,
        mask=TENSOR,
        repeats_output=FLAG,
        cell=TEXT,
        hidden_size=COUNT,
        is_bidirectional=FLAG,
        has_bias=FLAG,
    )

    # Of programs
    STORED = Definition(Family.OF_PROGRAMS, stored=ANYTHING)  # A weight or a table.
    ATTRIBUTE = Definition(Family.OF_PROGRAMS, name=TEXT)  # A number that the module holds.
    SIZE = Definition(Family.OF_PROGRAMS, x=TENSOR, axis=AXIS)
    ARITHMETIC = Definition(Family.OF_PROGRAMS, symbol=TEXT, numbers=NUMBERS)  # Or a comparison.
    TRAINING = Definition(Family.OF_PROGRAMS)  # Whether the model trains.
    # A condition, and how it must come out for the program to hold.
    GUARD = Definition(Family.OF_PROGRAMS, condition=NUMBER, holds=FLAG)
    # It gives the results of one of its blocks.
    BRANCH = Definition(Family.OF_PROGRAMS, condition=NUMBER, then=BLOCK, otherwise=BLOCK)
    # The body runs at least once. It takes the round's number and the states, and gives the new
    # states and then a piece for each of `axes`. The loop gives the last states, and those pieces
    # joined. A state is None at first if the first round does not read it.
    LOOP = Definition(Family.OF_PROGRAMS, count=NUMBER, states=ANYTHING, axes=ANYTHING, body=BLOCK)
    PARAMETERS = Definition(Family.OF_PROGRAMS)  # It gives what a loop's body takes.
    # These two are only in the trace of one run: how many rounds a loop made, and one of them.
    ROUNDS = Definition(Family.OF_PROGRAMS, count=NUMBER)
    POSITION = Definition(Family.OF_PROGRAMS, count=NUMBER, index=COUNT)
    # A call that none of these describes, as the model made it. `why` says which part of it.
    FOREIGN = Definition(Family.OF_PROGRAMS, args=ANYTHING, kwargs=ANYTHING, why=TEXT)

    # Seen only
    REARRANGE = _seen_only()  # Any other way of moving values.
    QUANTISE = _seen_only()  # To integers, or back.
    RANK = _seen_only()  # Any other way of ordering values that tells their positions.
    FRACTION = _seen_only()  # Any other remainder.
    RANDOM = _seen_only()
    STFT = _seen_only()

    @property
    def family(self) -> Family:
        return self.value.family

    @property
    def parameters(self) -> Mapping[str, Type]:
        return self.value.parameters

    def __repr__(self) -> str:
        return f"Op.{self.name}"
