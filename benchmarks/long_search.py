"""Whether a long search levels off in memory. This part takes the longest."""

from benchmarks.measuring import python, show

if __name__ == "__main__":
    for examples in (500, 5000):
        peak = python("-m", "layerparity", "check", "sooftware", f"--examples={examples}")
        show(
            f"check sooftware, {examples:,} examples",
            f"{peak:.0f} MB in its largest process",
            "level",
        )
