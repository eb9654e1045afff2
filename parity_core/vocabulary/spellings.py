"""What torch, TensorFlow, LiteRT and ONNX call each operation and argument.

Each row lists torch's names in lower case, TensorFlow's and ONNX's in mixed case, and LiteRT's in
capitals. Where TensorFlow and ONNX mean different things by one name, as by Max, it is
TensorFlow's. An operation with no row is spelled as its own name, in any of the three cases.
"""

from collections.abc import Iterable

from parity_core.vocabulary.operations import Family, Op

_SPELLINGS = {
    Op.ABS: "abs absolute Abs ABS",
    Op.NEG: "neg negative Neg NEG",
    Op.ERF: "erf special_erf Erf",
    Op.ASIN: "asin arcsin Asin",
    Op.ACOS: "acos arccos Acos",
    Op.ATAN: "atan arctan Atan",
    Op.ROUND: "round Round Rint ROUND",
    Op.NOT: "invert logical_not LogicalNot Not LOGICAL_NOT",
    Op.STOP_GRADIENT: "detach data StopGradient",
    Op.CAST: """to type type_as float double half bfloat16 long int bool clone contiguous alias cpu
        cuda _to_copy as_tensor Cast CastLike Identity IdentityN EnsureShape ReadVariableOp CAST""",
    Op.SIGMOID: "sigmoid special_expit Sigmoid LOGISTIC",
    Op.HARD_SIGMOID: "hardsigmoid HardSigmoid",
    Op.HARD_SWISH: "hardswish HardSwish HARD_SWISH",
    Op.PRELU: "prelu PRelu PRELU",
    Op.ADD: "add Add AddV2 BiasAdd ADD",
    Op.SUB: "sub subtract rsub Sub SUB",
    Op.MUL: "mul multiply Mul MUL",
    Op.DIV: "div divide true_divide rdiv Div RealDiv DIV",
    Op.FLOOR_DIV: "floordiv floor_divide FloorDiv FLOOR_DIV",
    Op.MOD: "remainder mod FloorMod FLOOR_MOD",
    Op.POW: "pow rpow Pow POW",
    Op.MAXIMUM: "maximum clamp_min Maximum MAXIMUM",
    Op.MINIMUM: "minimum clamp_max Minimum MINIMUM",
    Op.ATAN2: "atan2 arctan2 Atan2 ATAN2",
    Op.SHIFT_LEFT: "lshift LeftShift",
    Op.SHIFT_RIGHT: "rshift RightShift",
    Op.AND: "and logical_and bitwise_and LogicalAnd And LOGICAL_AND",
    Op.OR: "or logical_or bitwise_or LogicalOr Or LOGICAL_OR",
    Op.XOR: "xor logical_xor Xor",
    Op.EQUAL: "eq Equal EQUAL",
    Op.NOT_EQUAL: "ne not_equal NotEqual NOT_EQUAL",
    Op.LESS: "lt less Less LESS",
    Op.LESS_EQUAL: "le less_equal LessEqual LessOrEqual LESS_EQUAL",
    Op.GREATER: "gt greater Greater GREATER",
    Op.GREATER_EQUAL: "ge greater_equal GreaterEqual GreaterOrEqual GREATER_EQUAL",
    Op.CLIP: "clamp clip hardtanh ClipByValue Clip",
    Op.WHERE: "where masked_fill Select SelectV2 SELECT SELECT_V2",
    Op.SUM: "sum Sum ReduceSum SUM",
    Op.MEAN: "mean Mean ReduceMean MEAN",
    Op.MAX: "amax Max ReduceMax REDUCE_MAX",
    Op.MIN: "amin Min ReduceMin REDUCE_MIN",
    Op.ARGMAX: "argmax ArgMax ARG_MAX",
    Op.ARGMIN: "argmin ArgMin ARG_MIN",
    Op.VARIANCE: "var",
    Op.NORM: "norm linalg_norm linalg_vector_norm",
    Op.TOP_K: "topk TopKV2 TopK TOPK_V2",
    Op.MATMUL: "matmul mm bmm mv dot MatMul BatchMatMulV2 BatchMatMulV3 BATCH_MATMUL",
    Op.ADD_MATMUL: "addmm baddbmm Gemm",
    Op.GROUPED_MATMUL: "grouped_mm _grouped_mm grouped_mm_fallback",
    Op.RFFT: "rfft_parts RFFT",
    Op.FFT: "fft_parts FFT",
    Op.IRFFT: "irfft_parts IRFFT",
    Op.PERMUTE: "permute transpose swapaxes swapdims movedim moveaxis t T mT Transpose TRANSPOSE",
    Op.UNSQUEEZE: "unsqueeze ExpandDims Unsqueeze EXPAND_DIMS",
    Op.RESHAPE: "reshape view _unsafe_view Reshape RESHAPE",
    Op.RESHAPE_LIKE: "view_as reshape_as",
    Op.BROADCAST: "expand broadcast_to BroadcastTo Expand BROADCAST_TO",
    Op.BROADCAST_LIKE: "expand_as copy",
    Op.TILE: "repeat tile Tile TILE",
    Op.REPEAT_EACH: "repeat_interleave",
    Op.CONCAT: "cat concat concatenate ConcatV2 Concat CONCATENATION",
    Op.STACK: "stack Pack PACK",
    Op.TRIANGLE: "tril triu MatrixBandPart Trilu",
    Op.PAD: "pad constant_pad_nd Pad PadV2 MirrorPad PAD PADV2 MIRROR_PAD",
    Op.WINDOWS: "unfold",
    Op.PIXEL_SHUFFLE: "pixel_shuffle DepthToSpace DEPTH_TO_SPACE",
    Op.INDEX: "getitem index GatherNd GatherND GATHER_ND",
    Op.SLICE: """slice narrow select flip StridedSlice Slice ReverseV2 STRIDED_SLICE SLICE
        REVERSE_V2""",
    Op.TAKE: "index_select Gather GatherV2 GATHER",
    Op.SPLIT: "split split_with_sizes Split SplitV SPLIT SPLIT_V",
    Op.UNBIND: "unbind Unpack UNPACK",
    Op.GATHER: "gather take_along_dim GatherElements",
    Op.SCATTER: "scatter scatter_add ScatterElements",
    Op.ASSIGN: "setitem",
    Op.CONSTANT: "tensor scalar_tensor new_tensor",
    Op.FULL: "full zeros ones empty new_full new_zeros new_ones new_empty Fill FILL",
    Op.FULL_LIKE: "full_like zeros_like ones_like empty_like fill zero ZerosLike OnesLike",
    Op.ARANGE: "arange Range RANGE",
    Op.LINEAR: "linear FULLY_CONNECTED",
    Op.EMBEDDING: "embedding EMBEDDING_LOOKUP",
    Op.CONV: """conv1d conv2d conv3d Conv Conv2D Conv3D DepthwiseConv2dNative CONV_2D
        DEPTHWISE_CONV_2D""",
    Op.CONV_TRANSPOSE: """conv_transpose1d conv_transpose2d conv_transpose3d Conv2DBackpropInput
        Conv3DBackpropInputV2 ConvTranspose TRANSPOSE_CONV""",
    Op.MAX_POOL: "max_pool1d max_pool2d max_pool3d MaxPool MaxPool3D MAX_POOL_2D",
    Op.AVG_POOL: "avg_pool1d avg_pool2d avg_pool3d AvgPool AvgPool3D AveragePool AVERAGE_POOL_2D",
    Op.ADAPTIVE_MAX_POOL: "adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d",
    Op.ADAPTIVE_AVG_POOL: "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d",
    Op.RESIZE: """interpolate ResizeBilinear ResizeNearestNeighbor ResizeBicubic Resize
        RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR""",
    Op.BATCH_NORM: "batch_norm FusedBatchNormV3 BatchNormalization",
    Op.LAYER_NORM: "layer_norm LayerNormalization",
    Op.WEIGHT_NORM: "_weight_norm",
    Op.DROPOUT: "dropout",
    Op.CHANNEL_DROPOUT: "dropout1d dropout2d dropout3d",
    Op.ATTENTION: "scaled_dot_product_attention",
    Op.MULTI_HEAD_ATTENTION: "multi_head_attention_forward",
    Op.RECURRENT: "lstm gru rnn_tanh rnn_relu LSTM GRU RNN UNIDIRECTIONAL_SEQUENCE_LSTM",
    Op.REARRANGE: """H mH real imag broadcast_tensors tensor_split hstack vstack pixel_unshuffle
        channel_shuffle write _pack_padded_sequence _pad_packed_sequence ReverseSequence
        SpaceToDepth SpaceToBatchND BatchToSpaceND SPACE_TO_DEPTH SPACE_TO_BATCH_ND
        BATCH_TO_SPACE_ND""",
    Op.QUANTISE: "QuantizeLinear DequantizeLinear QUANTIZE DEQUANTIZE",
    Op.RANK: "argsort sort kthvalue median mode max min NthElement",
    Op.FRACTION: "frac fmod",
    Op.UNIFORM: "rand",
    Op.NORMAL: "randn",
    Op.RANDOM: """rand_like randn_like randint randint_like randperm bernoulli normal
        uniform multinomial poisson exponential feature_dropout alpha_dropout feature_alpha_dropout
        gumbel_softmax RandomUniform RandomUniformInt RandomStandardNormal TruncatedNormal
        RandomShuffle Multinomial StatelessRandomUniform StatelessRandomUniformV2
        StatelessRandomUniformIntV2 StatelessRandomNormal StatelessRandomNormalV2
        StatelessTruncatedNormalV2 StatelessShuffle StatelessMultinomial StatelessRandomBinomial""",
}
# A parameter's name here -> the frameworks' other names for it.
_ARGUMENTS = {
    "axis": "dim dims axes dim0 dim1 reduction_indices dimension split_dim",
    "keepdims": "keepdim keep_dims",
    "epsilon": "eps",
    "strides": "stride",
    "dilations": "dilation",
    "padding": "pad paddings pads",
    "padding_mode": "pad_mode",
    "counts_padding": "count_include_pad",
    "groups": "num_groups",
    "rate": "dropout dropout_p",
    "momentum": "exponential_avg_factor",
    "training": "is_training use_input_stats",
}


def _spelled(op: Op) -> list[str]:
    if op.family is Family.OF_PROGRAMS:
        return []
    mixed = op.name.title().replace("_", "").replace("1P", "1p")
    return _SPELLINGS.get(op, f"{op.name.lower()} {mixed} {op.name}").split()


_OPS = {name: op for op in Op for name in _spelled(op)}
_NEUTRAL = {name: neutral for neutral, names in _ARGUMENTS.items() for name in names.split()}


def op_of(name: str) -> Op | None:
    return _OPS.get(name)


def spellings_of(ops: Iterable[Op]) -> frozenset[str]:
    return frozenset(name for op in ops for name in _spelled(op))


def argument_of(name: str) -> str:
    """Any name that has no other stays as it is."""
    return _NEUTRAL.get(name, name)
