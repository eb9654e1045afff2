"""New tensors, and casts."""

from collections.abc import Sequence
from typing import Any

from layerparity.translation.importers.pytorch.calls.table import (
    Call,
    NotDescribed,
    Site,
    listed,
    reads,
)
from layerparity.translation.ir.program import Value, is_tensor, mapped, number_in
from parity_core.vocabulary import Op


@reads("zeros", "ones", "empty", "new_zeros", "new_ones", "new_empty")
def _filled(site: Site, *given: Any, size: Any = None, **_: Any) -> Call:
    sizes = given[1:] if site.name.startswith("new_") else given
    shape = listed(sizes) if size is None else list(size)
    return Call(Op.FULL, shape=shape, value=int(site.name.endswith("ones")))


@reads("full")
def _full(site: Site, size: Sequence[Any], fill_value: Any, **_: Any) -> Call:
    return Call(Op.FULL, shape=list(size), value=fill_value)


@reads("new_full")
def _new_full(site: Site, x: Value, size: Sequence[Any], fill_value: Any, **_: Any) -> Call:
    return _full(site, size, fill_value)


@reads(Op.FULL_LIKE)
def _like(site: Site, x: Value, fill_value: Any = None, **named: Any) -> Call:
    value = named.get("value", fill_value)  # That is what `fill` calls it.
    if value is None:
        value = int(site.name == "ones_like")
    return Call(Op.FULL_LIKE, x=x, value=value)


@reads(Op.CONSTANT, "as_tensor")
def _constant(site: Site, *given: Any, **_: Any) -> Call:
    if not given:
        raise NotDescribed("with its data as a keyword")
    if is_tensor(data := given[-1]):
        return Call(Op.CAST, x=data)
    as_lists = mapped(lambda leaf: leaf.tolist() if hasattr(leaf, "tolist") else leaf, data)
    return Call(Op.CONSTANT, data=list(as_lists) if isinstance(as_lists, range) else as_lists)


@reads(Op.ARANGE)
def _arange(site: Site, *given: Any, **named: Any) -> Call:
    has_only_an_end = len(given) == 1 and "end" not in named
    names = ("end",) if has_only_an_end else ("start", "end", "step")
    ends = {"start": 0, "step": 1} | dict(zip(names, given, strict=False)) | named
    return Call(Op.ARANGE, start=ends["start"], stop=ends["end"], step=ends["step"])


@reads(Op.LINSPACE)
def _linspace(site: Site, start: Any, end: Any, steps: Any, **_: Any) -> Call:
    return Call(Op.LINSPACE, start=start, stop=end, count=steps)


@reads(Op.EYE)
def _eye(site: Site, n: Any, m: Any = None, **_: Any) -> Call:
    return Call(Op.EYE, rows=n, columns=n if m is None else m)


@reads(Op.MESHGRID)
def _meshgrid(site: Site, *vectors: Any, indexing: str | None = None) -> Call:
    return Call(Op.MESHGRID, vectors=listed(vectors), indexing=indexing or "ij")


@reads(Op.ONE_HOT)
def _one_hot(site: Site, x: Value, num_classes: Any) -> Call:
    if number_in(num_classes) == -1:
        raise NotDescribed("with no number of classes")
    return Call(Op.ONE_HOT, x=x, classes=num_classes)


@reads(Op.UNIFORM, Op.NORMAL)
def _drawn(site: Site, *sizes: Any, size: Any = None, generator: Any = None, **_: Any) -> Call:
    if generator is not None:
        raise NotDescribed("with a generator of its own")
    return Call(site.op, shape=listed(sizes) if size is None else list(size))


@reads(Op.CAST)
def _cast(site: Site, x: Value, *_: Any, **__: Any) -> Call:
    return Call(Op.CAST, x=x)


@reads(Op.ITEM)
def _item(site: Site, x: Value) -> Call:
    return Call(Op.ITEM, x=x)
