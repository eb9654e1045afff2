"""PyTorch's table of rules, and what a rule is given."""

from layerparity.translation.writers.pytorch.initializers import USUAL, WITH_A_KERNEL
from layerparity.translation.writers.pytorch.steps import TABLE, WEIGHTS, TorchStep
from layerparity.translation.writers.table import call

Context = TorchStep
writes, writes_layer = TABLE.writes, TABLE.writes_layer


def through(op: Context, x: object, code: str) -> str:
    """The call of a stock layer that holds the module's weights, and starts as that does."""
    starts, usual = op.shared.initializers.of_a_layer(op.module), dict(USUAL)
    if op.op in WITH_A_KERNEL:
        usual["kernel"] = op.shared.initializers.kernel
    if any(each != usual.get(role) for role, each in starts.items()):
        given = {f"{WEIGHTS[role]}_initializer": each for role, each in starts.items()}
        code = call("initialized", code, **given)
    return f"{op.stock(code)}({x})"
