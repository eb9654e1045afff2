"""One real run of a model, written down as steps."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from traceback import walk_stack
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from layerparity.translation.decisions.traces import FROZEN, HIDDEN
from layerparity.translation.importers import frames
from layerparity.translation.importers.pytorch.expanding import Expander, takes
from layerparity.translation.importers.pytorch.hidden_decisions import HIDDEN_DECISIONS
from layerparity.translation.importers.pytorch.lookups import keys_in_sight
from layerparity.translation.importers.pytorch.numbers import (
    Followed,
    FollowedShape,
    followed,
    holds,
    plain,
)
from layerparity.translation.importers.pytorch.views import TensorValues
from layerparity.translation.ir.program import (
    Problem,
    Program,
    Scope,
    Site,
    Step,
    Value,
    leaves_in,
    mapped,
)
from parity_core.backends.pytorch import FRAMEWORK
from parity_core.backends.pytorch.exporting import version_of
from parity_core.backends.pytorch.signatures import name_of, tensors_in
from parity_core.operations import Effect, effect_of
from parity_core.source_lines import is_users
from parity_core.vocabulary import Op, spellings_of

DROPOUTS = spellings_of([Op.DROPOUT, Op.CHANNEL_DROPOUT])
# A constant up to this size is kept, in case no operation describes how it is made.
LARGEST_TABLE = 1_000_000
_BRANCH = "branches on a tensor's value; use torch.where, or a mask"
_LEAVES = "takes a tensor's values out of torch; keep them in tensors"
_ESCAPES = {
    **dict.fromkeys(("item", "equal", "allclose", "contains", "is_nonzero"), _BRANCH),
    **dict.fromkeys(("tolist", "numpy", "array"), _LEAVES),
}
# As shares of all draws. A normal one lies this many deviations from end to end.
LOWEST_DRAW, MIDDLE_DRAW, HIGHEST_DRAW, NORMAL_SPAN = 1e-6, 0.5, 1 - 1e-6, 12
# (a function's name, the function, its arguments) -> its result, if a stock layer stands for it
Adopter = Callable[[str, Any, Any, dict[str, Any]], Any]


@dataclass(frozen=True)
class Draws:
    """What stands for a run's random numbers: `share` in the draw `index`, or with None in all.
    The others are in the middle, so that no layer is dropped by chance."""

    share: float = MIDDLE_DRAW
    index: int | None = None

    def number(self, index: int, is_normal: bool) -> float:
        share = self.share if self.index in (None, index) else MIDDLE_DRAW
        return (share - MIDDLE_DRAW) * NORMAL_SPAN if is_normal else share


class Tracer(TorchFunctionMode):
    """`stored` gives the value of a tensor that no step has made. The user has `ruled` names."""

    def __init__(
        self,
        program: Program,
        stored: Callable[[Tensor], Value],
        adopted: Adopter,
        ruled: Collection[str],
        draws: Draws,
    ) -> None:
        super().__init__()
        self.program, self.scope = program, program.root
        # The running modules, each with its path, and the frame that entered the scope.
        self.running: list[tuple[Any, str]] = []
        self.entry: FrameType | None = None
        self.problems: list[Problem] = []
        self.problems_by_module: dict[Any, Problem] = {}
        # What has become plain numbers. That is a problem if it turns out to follow a size.
        self.escapes: dict[Value, Problem] = {}
        self.is_busy = False
        self.values = TensorValues(stored, self._emitted)
        # The numbers that follow from a tensor, and not from a module's attributes alone.
        self.of_tensors: set[Value] = set()
        self._adopted, self._draws, self._drawn = adopted, draws, 0
        self._expander = Expander(self, self._overwritten, ruled)
        self._sizes: dict[tuple[Scope, Value, int], Any] = {}

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, name_of(function)[0]
        if self.is_busy or name == "_set_grad_enabled":
            return function(*args, **kwargs)
        decide = HIDDEN_DECISIONS.get(name)
        if decide and takes(decide, (self, *args), kwargs):
            with self:
                decide(self, *args, **kwargs)
        if (expanded := self._expander(function, args, kwargs)) is not NotImplemented:
            return expanded
        if name in ("shape", "size", "numel", "nelement"):
            return self._sizes_of(name, *args, *kwargs.values())
        if (adopted := self._adopted(name, function, args, kwargs)) is not None:
            return adopted
        with self.busy():
            return self._call(name, function, args, kwargs)

    @contextmanager
    def busy(self) -> Iterator[None]:
        before, self.is_busy = self.is_busy, True
        try:
            yield
        finally:
            self.is_busy = before

    def described(self, arguments: Any) -> Any:
        """With values for tensors and followed numbers, and names for torch's types."""
        running = frames.running_frames(self.entry)
        objects = [leaf for leaf in leaves_in(arguments) if isinstance(leaf, Tensor | Followed)]
        names = frames.names_of(running, set(map(id, objects)))

        def described(leaf: Any) -> Any:
            if isinstance(leaf, torch.dtype):
                return str(leaf).removeprefix("torch.")
            if isinstance(leaf, torch.device | torch.layout | torch.memory_format):
                return None
            if not isinstance(leaf, Tensor | Followed):
                return leaf.item() if hasattr(leaf, "item") and not leaf.shape else plain(leaf)
            value = leaf.value if isinstance(leaf, Followed) else self.values[leaf]
            known = value.names.setdefault(self.scope, [])
            known += [name for name in names.get(id(leaf), ()) if name not in known]
            return value

        return mapped(described, arguments)

    def add(
        self, op: Op, arguments: dict[str, Any], spelling: str = "", scope: Scope | None = None
    ) -> Step:
        running = frames.running_frames(self.entry)
        line = frames.line_of(running or frames.running_frames(None))
        step = Step(op, arguments, scope or self.scope, line, spelling)
        step.site = self.site(spelling or op.name, running)
        step.scope.items.append(step)
        return step

    def site(self, name: str, running: list[FrameType]) -> Site:
        return Site(self.running[-1][1] if self.running else "", name, frames.calls_of(running))

    def add_call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Step:
        """As it is spelled. `calls` describes it later, once it is known which sizes vary."""
        return self.add(Op.FOREIGN, {"args": args, "kwargs": kwargs, "why": ""}, name)

    def made(self, step: Step, tensors: list[Tensor], has_weights: bool = False) -> None:
        for tensor in tensors:
            value = _result(step, FRAMEWORK.dtype_name(tensor), tuple(tensor.shape))
            value.has_gradient = (value.has_gradient or has_weights) and tensor.is_floating_point()
            if value.has_gradient and not _gradients_flow():
                value = _result(self.add_call("detach", (value,), {}), value.dtype, value.shape)
                value.has_gradient = False
            value.has_gradient &= step.spelling != "detach"
            if not (value.follows_inputs or value.has_gradient) and tensor.numel() <= LARGEST_TABLE:
                value.array = FRAMEWORK.to_numpy(tensor)
            self.values.bind(tensor, value)

    def number(self, step: Step, number: Any) -> Any:
        value = _result(step, "int64" if isinstance(number, int) else "float32", None)
        value.number = number
        if step.op in (Op.SIZE, Op.FOREIGN) or not self.of_tensors.isdisjoint(step.operands):
            self.of_tensors.add(value)
        return followed(value, self)

    def computed(self, symbol: str, operands: tuple[Any, ...], result: Any) -> Any:
        if self.is_busy or isinstance(result, complex):
            return result
        with self.busy():
            arguments = {"symbol": symbol, "numbers": self.described([*operands])}
            return self.number(self.add(Op.ARITHMETIC, arguments, symbol), result)

    def compared(self, symbol: str, left: Any, right: Any) -> bool:
        """A comparison in the model's own code."""
        if self.is_busy or frames.only_checks(frames.running_frames(self.entry)):
            return holds(symbol, left, right)
        if any(each.value.follows_inputs for each in (left, right) if isinstance(each, Followed)):
            self.refuse(_BRANCH)
            return holds(symbol, left, right)
        return self.decided(symbol, left, right, spelling="")

    def decided(self, symbol: str, left: Any, right: Any, spelling: str = HIDDEN) -> bool:
        outcome = holds(symbol, left, right)
        if isinstance(left, Followed) or isinstance(right, Followed):
            self._guard(self.computed(symbol, (left, right), outcome).value, spelling)
        return outcome

    def counted(self, count: Any) -> None:
        """A loop may follow, with this many rounds."""
        if isinstance(count, Followed) and self.decided(">", count, 0):
            self.add(Op.ROUNDS, {"count": count.value})

    def positions(self, start: Any, stop: Any, step: Any) -> Sequence[int]:
        """What stands for a `range` of followed numbers."""
        own = range(plain(start), plain(stop), plain(step))
        given = {each.value for each in (start, stop, step) if isinstance(each, Followed)}
        if self.is_busy or self.of_tensors.isdisjoint(given):
            return own
        is_from_zero = own.start == 0 and not isinstance(start, Followed)
        is_by_one = own.step == 1 and not isinstance(step, Followed)
        span = stop if is_from_zero else stop - start
        count = span if is_by_one else (span + (step - 1 if own.step > 0 else step + 1)) // step
        self.counted(count)
        found = []
        for index in range(len(own)):
            each = self.number(self.add(Op.POSITION, {"count": count.value, "index": index}), index)
            each = each if is_by_one else each * step
            found.append(each if is_from_zero else each + start)
        return found

    def looked_up(self, number: Followed, frame: FrameType) -> None:
        """A lookup counts as a comparison with each key, up to the one that it finds."""
        if not self.is_busy and is_users(frame.f_code):
            for key in keys_in_sight(frame):
                if self.compared("==", number, key):
                    return

    def escaped(self, number: Followed) -> None:
        """An expansion is known code, and makes plain numbers only of sizes that are fixed."""
        if not (self.is_busy or self._expander.is_running):
            self._note_escape(number.value)

    def _note_escape(self, value: Value) -> None:
        running = frames.running_frames(None)
        if not frames.only_checks(running):
            self.escapes.setdefault(value, Problem(frames.line_of(running), FROZEN))

    def refuse(self, what: str) -> None:
        problem = Problem(frames.line_of(frames.running_frames(None)), what)
        self.problems.append(problem)
        self.problems_by_module.setdefault(self.running[-1][0] if self.running else None, problem)

    def _guard(self, condition: Value, spelling: str = "") -> None:
        self.add(Op.GUARD, {"condition": condition, "holds": condition.number}, spelling)

    def _call(self, name: str, function: Any, args: Any, kwargs: Any) -> Any:
        given = list(tensors_in([args, [*kwargs.values()]]))
        if name == "setitem" and self.values.is_written_back(*args):
            return None
        versions = list(map(version_of, given))
        with torch.no_grad():
            result = args[0].clone() if name in DROPOUTS else function(*args, **kwargs)
        made = [args[0]] if name == "setitem" else list(tensors_in(result))
        if name in _ESCAPES and not made:
            return self._escaped(name, function, given, result)
        is_idle = len(made) == 1 and any(
            made[0] is tensor and version_of(tensor) == version
            for tensor, version in zip(given, versions, strict=True)
        )
        if name == "contiguous" and not is_idle:  # Whether it copies may depend on a size.
            self.values.bind(result, self.described(given[0]))
        elif made and not is_idle:
            self._write_down(name, (tuple(args), kwargs), given, made)
        return result

    def _write_down(self, name: str, call: Any, given: list[Tensor], made: list[Tensor]) -> None:
        step = self.add_call(name, *self.described(call))
        self.made(step, made)
        if any(tensor is each for tensor in made for each in given):
            step.outputs[0].names[self.scope] = [*step.operands[0].names[self.scope]]
            self.values.note_write(made[0])
        else:
            self.values.note_views(step, given, made)
        if "empty" in name:  # It is made only to be filled, and need not be written for its sizes.
            sizes = [each for each in leaves_in(call[0]) if isinstance(each, int)]
            if name == "empty_like":
                sizes = [self._size(given[0], axis) for axis in range(made[0].ndim)]
            for axis, size in enumerate(sizes if len(sizes) == made[0].ndim else ()):
                self._sizes[self.scope, step.outputs[0], axis] = size
        if effect_of(name) is Effect.DRAWS and name not in DROPOUTS:
            for value in step.outputs:
                value.is_random = True
            if name in ("rand", "randn"):
                made[0].fill_(self._draws.number(self._drawn, is_normal=name == "randn"))
                self._drawn += 1

    def _emitted(self, name: str, args: Any, kwargs: Any, like: list[Value]) -> list[Value]:
        step = self.add_call(name, args, kwargs)
        return [_result(step, each.dtype, each.shape) for each in like]

    def _overwritten(self, tensor: Tensor, result: Tensor) -> Tensor:
        """The end of an expansion in place."""
        with self:
            result = result.to(tensor.dtype)
        with self.busy(), torch.no_grad():
            self.values.bind(tensor.copy_(result), self.values[result])
            self.values.note_write(tensor)
        return tensor

    def _sizes_of(self, name: str, tensor: Tensor, axis: Any = None) -> Any:
        with self.busy():
            sized = self._expander.real_part(tensor)
            if axis is not None:
                return self._size(sized, range(sized.ndim)[axis])
            sizes = FollowedShape(self._size(sized, each) for each in range(sized.ndim))
        return sizes.numel() if name in ("numel", "nelement") else sizes

    def _size(self, tensor: Tensor, axis: int) -> Any:
        if tensor not in self.values:  # A weight is not claimed just for its size.
            return tensor.shape[axis]
        key = (self.scope, self.described(tensor), axis)
        if key not in self._sizes:
            step = self.add(Op.SIZE, {"x": key[1], "axis": axis}, f"size {axis}")
            self._sizes[key] = self.number(step, tensor.shape[axis])
            value = self._sizes[key].value
            value.follows_inputs = value.is_random = value.has_gradient = False
        return self._sizes[key]

    def _escaped(self, name: str, function: Any, given: list[Tensor], result: Any) -> Any:
        """Values leave torch. One number can be followed, and a random one may steer a branch."""
        if function is Tensor.item and not isinstance(result, bool | complex):
            return self.number(self.add_call("item", self.described((given[0],)), {}), result)
        values = [self.values[tensor] for tensor in given if tensor in self.values]
        if frames.only_checks(frames.running_frames(self.entry)):
            return result
        if any(value.follows_inputs for value in values):
            self.refuse(_ESCAPES[name])
        elif name == "item" and values and isinstance(result, bool):
            self._guard(self.number(self.add_call("item", (values[0],), {}), result).value)
        else:
            for value in values:
                self._note_escape(value)
        return result


def _gradients_flow() -> bool:
    """An `autograd.Function` runs without them, and supplies its own. The port takes those of its
    forward pass, and the check tells whether they are the same."""
    apply = vars(torch.autograd.Function)["apply"].__func__.__code__
    return torch.is_grad_enabled() or any(frame.f_code is apply for frame, _ in walk_stack(None))


def _result(step: Step, dtype: str, shape: tuple[int, ...] | None) -> Value:
    value = Value(dtype, shape and tuple(map(plain, shape)), step)
    # These take only a size and a type from their operand.
    if not (step.spelling.endswith("_like") or step.spelling.startswith("new_")):
        for operand in step.operands:
            value.follows_inputs |= operand.follows_inputs
            value.has_gradient |= operand.has_gradient
            value.is_random |= operand.is_random
    step.outputs.append(value)
    return value
