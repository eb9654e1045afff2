"""What a file shows about one front end, and what it leaves open."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from weight_transfer.errors import CheckpointError
from weight_transfer.files.checkpoint import Checkpoint
from weight_transfer.toolkits.base.naming import Naming

Options = dict[str, Any]
Shape = tuple[int, ...]


def unsupported(what: str, implemented: object) -> CheckpointError:
    return CheckpointError(f"{what} is a variant that is not implemented; only {implemented} is")


def collapsed(value: Any) -> Any:
    """One value for all stages, where they agree."""
    if not isinstance(value, tuple | list):
        return value
    return value[0] if value and all(item == value[0] for item in value) else tuple(value)


def flags(options: Mapping[str, Any]) -> str:
    """A preset's options as `convert` takes them."""

    def flag(name: str, value: Any) -> str:
        if isinstance(value, bool):
            return f"--{name}" if value else f"--no-{name}"
        return f"--{name} {','.join(map(str, value)) if isinstance(value, tuple) else value}"

    return " ".join(flag(name.replace("_", "-"), collapsed(v)) for name, v in options.items())


@dataclass
class Evidence:
    """A toolkit's `read` fills this in. All options are those of the toolkit's preset."""

    checkpoint: Checkpoint
    naming: Naming
    prefix: str
    given: Options
    recorded: Options = field(default_factory=dict)
    # What the toolkit's users can vary, with the value that naming its preset assumes.
    usual: Options = field(default_factory=dict)
    # Options with no usual value: if the file does not record one, the user must give it.
    required: list[str] = field(default_factory=lambda: ["features"])
    # Settings that shapes can tell apart. The empty one, which is the usual, wins a tie.
    variants: list[Options] = field(default_factory=lambda: [{}])
    # The key of the layer that takes the front end's output, and the width that it takes.
    next_layer: tuple[str, int] | None = None
    # What the model applies to its input before the front end.
    before: list[str] = field(default_factory=list)
    # What else could be the cause, if the shapes do not fit.
    other_cause: str = "the file holds a variant that is not implemented"

    @property
    def known(self) -> Options:
        return self.given | self.recorded

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        """The front end's tensors, by their keys without the prefix."""
        tensors = self.checkpoint.tensors
        keys = self.naming.keys_under(self.prefix, tensors)
        return {key.removeprefix(self.prefix): tensors[key].shape for key in keys}

    @cached_property
    def kernel_keys(self) -> list[str]:
        matches = filter(None, map(self.naming.kernel_pattern.fullmatch, self.shapes))
        return [match[0] for match in sorted(matches, key=lambda match: int(match[1] or 0))]

    def kernels(self, rank: int = 4, count: int | None = None) -> list[Shape]:
        """Each convolution's kernel, in the neutral layout."""
        for index, key in enumerate(self.kernel_keys):
            if len(self.shapes[key]) != rank or index == count:
                raise unsupported(
                    f"a front end with {self.prefix}{key} {self.shapes[key]}",
                    f"one of {f'{count} ' if count else ''}{rank - 2}-D stages",
                )
        if count and len(self.kernel_keys) < count:
            missing = self.naming.key(self.naming.conv, "kernel", len(self.kernel_keys))
            raise CheckpointError(f"{self.prefix}{missing} is missing; pass a whole checkpoint")
        return [self._neutral(key) for key in self.kernel_keys]

    def record(self, source: str, **options: Any) -> None:
        """None stands for a value that `source` does not show."""
        for name, value in options.items():
            if value is None or (isinstance(value, tuple) and (not value or None in value)):
                continue
            held = self.recorded.setdefault(name, value)
            if collapsed(held) != collapsed(value):
                raise CheckpointError(
                    f"{source} gave {name}={collapsed(value)}, but the file has "
                    f"{name}={collapsed(held)}; "
                    + ("leave it out" if source == "you" else "use the config of these weights")
                )

    def record_sizes(self, kernels: Sequence[Shape], **options: Any) -> None:
        keys = (self.naming.key(template, "kernel") for template in self.naming.projections)
        sizes = {
            "kernel": tuple(kernel[0] for kernel in kernels),
            "channels": tuple(kernel[-1] for kernel in kernels),
            "projection": next((self._neutral(k)[-1] for k in keys if self.shapes.get(k)), None),
        }
        self.record("the weights", **sizes | options)

    def note_before(self, layer: str, does: str, configured: object = False) -> None:
        """Notes a layer that the file holds in the front end's model, or its config asks for."""
        held = (path for path in self._around(layer) if self._holds(path))
        if name := next(held, layer if configured else None):
            self.before.append(f"{name} ({does})")

    def shape_around(self, key: str) -> Shape:
        """That of the nearest tensor of this name in the front end's model, or else ()."""
        tensors = self.checkpoint.tensors
        return next((tensors[path].shape for path in self._around(key) if path in tensors), ())

    def _around(self, name: str) -> Iterable[str]:
        # The encoder and the model. Anything further out may serve another front end.
        parts = self.prefix.split(".")[:-1]
        return [".".join([*parts[:-up], name]) for up in (1, 2) if up <= len(parts)]

    def _holds(self, path: str) -> bool:
        below = (key.startswith(f"{path}.") for key in self.checkpoint.tensors)
        return path in self.checkpoint.modules or any(below)

    def _neutral(self, key: str) -> Shape:
        shape = self.shapes[key]
        axes = self.naming.kernel_axes(len(shape))
        return tuple(shape[axes.index(axis)] for axis in range(len(axes)))
