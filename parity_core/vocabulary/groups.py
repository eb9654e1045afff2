"""Operations that have something in common."""

from parity_core.vocabulary.operations import Op


def _named(names: str) -> frozenset[Op]:
    return frozenset(Op[name] for name in names.split())


# They only copy, pick, pad, cast or reorder values.
MOVES = _named(
    """STOP_GRADIENT CAST PERMUTE UNSQUEEZE SQUEEZE RESHAPE RESHAPE_LIKE FLATTEN UNFLATTEN BROADCAST
    BROADCAST_LIKE TILE REPEAT_EACH ROLL CONCAT STACK PAD WINDOWS PIXEL_SHUFFLE INDEX SLICE TAKE
    SPLIT CHUNK UNBIND GATHER ASSIGN EMBEDDING REARRANGE QUANTISE"""
)
# They pick rows of a table by ids.
LOOKUPS = _named("EMBEDDING TAKE")
# They tell positions in an order, so a tie can go either way.
RANKING = _named("ARGMAX ARGMIN TOP_K RANK")
# Their results jump at whole numbers or at zero.
ROUNDING = _named("FLOOR CEIL ROUND TRUNC SIGN FLOOR_DIV MOD FRACTION")
DRAWING = _named("DROPOUT CHANNEL_DROPOUT SHARED_DROPOUT UNIFORM NORMAL RANDOM")
SLIDING_A_WINDOW = _named("CONV CONV_TRANSPOSE MAX_POOL AVG_POOL WINDOWS STFT")
# Their gradients jump at some value.
KINKED = _named(
    "RELU RELU6 LEAKY_RELU PRELU HARD_SIGMOID HARD_SWISH CLIP ABS MAXIMUM MINIMUM MAX MIN MAX_POOL"
)
ROOTS = _named("SQRT RSQRT")
