"""A default check and a diagnosis of the small pair in examples/port.py, after imports."""

from benchmarks.measuring import medians, seconds, show
from examples.port import broken, fixed
from layerparity import check

if __name__ == "__main__":
    for measure, build, target in (("check", fixed, "3 s"), ("diagnosis", broken, "6 s")):
        pair = build()
        first = seconds(lambda pair=pair: check(*pair))
        (later,) = medians(lambda pair=pair: check(*pair), repeats=5, warm_ups=0)
        show(
            f"{measure} of a small pair",
            f"{later:.2f} s, {first:.2f} s at first",
            f"at most {target}",
        )
