"""What a check found, as plain data. The terminal, JSON and HTML are views of it."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict, dataclass, field
from typing import Any, Literal

Verdict = Literal["equal", "different", "could not run"]
Cause = Literal[
    "padding",
    "kernel-layout",
    "flatten-order",
    "norm-epsilon",
    "norm-statistics",
    "activation",
    "weights",
    "dropout",
    "length",
    "shape",
    "setting",
    "scale",
    "wiring",
    "constant",
    "frozen-size",
    "frozen-branch",
    "operation",
    "precision",
    "state",
    "compilation",
    "unknown",
]
LayerStatus = Literal["agrees", "faulty", "inherits", "unchecked"]
EXIT_STATUS: dict[Verdict, int] = {"equal": 0, "different": 1, "could not run": 2}


@dataclass(frozen=True)
class PropertyResult:
    """One property of one preset. `error` is the one that came closest to its `allowance`."""

    preset: str
    property: str
    cases: int
    error: float
    allowance: float
    failure: str | None = None
    shape: dict[str, Any] | None = None
    ok: bool = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "ok", self.failure is None)


@dataclass(frozen=True)
class CaseResult:
    """`outcome` is "equal", "different", "uninformative" or "both raised"."""

    shape: dict[str, int]
    scale: float | None
    outcome: str
    error: float
    allowance: float


@dataclass(frozen=True)
class LayerResult:
    """One of the reference's layers, `depth` levels below the model. `error` and `allowance` are
    for its output against the nearest value that the port computes, where there is one."""

    name: str
    error: float | None
    allowance: float
    status: LayerStatus = "agrees"
    kind: str = ""
    depth: int = 0


@dataclass(frozen=True)
class ListedCall:
    """An operation or stock layer with its arguments, and the line that runs it."""

    call: str
    source: str | None = None


@dataclass(frozen=True)
class Fault:
    """One slip in a port. docs/reports.md has each field."""

    cause: Cause
    evidence: str
    fix: str | None = None
    layer: str | None = None
    port_layer: str | None = None
    source: str | None = None
    port_source: str | None = None
    _: KW_ONLY
    also_in: list[str] = field(default_factory=list)
    steps: list[ListedCall] = field(default_factory=list, repr=False)
    port_steps: list[ListedCall] = field(default_factory=list, repr=False)
    # The lines around each source line, by their numbers.
    code: list[tuple[int, str]] = field(default_factory=list, repr=False)
    port_code: list[tuple[int, str]] = field(default_factory=list, repr=False)


@dataclass(frozen=True)
class HeatMap:
    """The difference of one output, reduced to two axes by its maximum."""

    title: str
    allowance: float
    rows: list[list[float]]


@dataclass(frozen=True)
class Logits:
    """One output, read as scores along its last axis. Both figures are means over its `rows`."""

    output: str
    top1_agreement: float
    kl_divergence: float
    rows: int
    is_of_samples: bool


@dataclass(frozen=True)
class ReportData:
    """All that a `Report` holds. docs/reports.md has each field."""

    verdict: Verdict
    cases: int = 0
    error: float = 0.0
    allowance: float = 0.0
    shape: dict[str, Any] | None = None
    finding: str | None = None
    layer: str | None = None
    port_layer: str | None = None
    cause: Cause | None = None
    evidence: str | None = None
    fix: str | None = None
    source: str | None = None
    port_source: str | None = None
    faults: list[Fault] = field(default_factory=list, repr=False)
    unchecked: list[str] = field(default_factory=list)
    sizes: dict[str, tuple[int, int]] = field(default_factory=dict)
    resolution: float | None = None
    precision: str | None = None
    snr: float | None = None
    lossy_layers: list[tuple[str, float]] = field(default_factory=list)
    logits: Logits | None = None
    chunks: list[int] = field(default_factory=list)
    first_chunk: int | None = None
    first_frame: int | None = None
    repeat: str | None = None
    seed: int = 0
    more_cases: int = 0
    inputs: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    properties: list[PropertyResult] = field(default_factory=list)
    tried: list[CaseResult] = field(default_factory=list, repr=False)
    layers: list[LayerResult] = field(default_factory=list, repr=False)
    heat_map: HeatMap | None = field(default=None, repr=False)

    @property
    def ok(self) -> bool:
        return self.verdict == "equal"

    def __bool__(self) -> bool:
        """So that `assert check(...)` cannot pass on a failing report."""
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, **asdict(self)}


@dataclass(frozen=True)
class SummaryData:
    """All that a `Summary` holds."""

    pairs: Mapping[str, ReportData]

    @property
    def verdict(self) -> Verdict:
        return max((report.verdict for report in self.pairs.values()), key=EXIT_STATUS.__getitem__)

    @property
    def ok(self) -> bool:
        return self.verdict == "equal"

    def to_dict(self) -> dict[str, Any]:
        pairs = [{"target": target, **report.to_dict()} for target, report in self.pairs.items()]
        return {"ok": self.ok, "verdict": self.verdict, "pairs": pairs}
