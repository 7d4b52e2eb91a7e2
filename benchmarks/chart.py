"""A bar chart of our speed over the fastest peer's."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.report import format_number, format_seconds
from benchmarks.results import Result

MOST_BARS = 40
FASTER, SLOWER, INK, MUTED = "#2a78b5", "#d1603d", "#1f2328", "#656d76"


def save_chart(results: Sequence[Result], subtitle: str, path: Path) -> bool:
    """Returns False if no result has a peer to draw it against. Needs matplotlib."""
    from matplotlib.figure import Figure

    bars = [(result, peer) for result in results if (peer := result.fastest_peer)]
    if len(bars) > MOST_BARS:
        bars = [bar for bar in bars if bar[0].headline] or bars
    if not bars:
        return False

    figure = Figure(figsize=(12, 1.4 + 0.27 * len(bars)), dpi=130, layout="constrained")
    axes = figure.subplots()
    speedups = [seconds / result.seconds for result, (_, seconds) in bars]
    for row, (result, (name, seconds)) in enumerate(bars):
        speedup = speedups[row]
        axes.barh(row, speedup - 1, left=1, height=0.68, color=FASTER if speedup >= 1 else SLOWER)
        axes.annotate(
            f"{format_number(speedup)}×",
            (max(speedup, 1), row),
            xytext=(4, 0),
            textcoords="offset points",
            va="center",
            fontsize=9,
            fontweight="bold",
            color=INK,
        )
        axes.text(
            1.01,
            row,
            f"{format_seconds(result.seconds)}  vs  {name} {format_seconds(seconds)}",
            transform=axes.get_yaxis_transform(),
            va="center",
            fontsize=8.5,
            color=MUTED,
        )

    low, high = min(1, min(speedups) * 0.9), max(2, *speedups)
    high *= (high / low) ** 0.16  # room for the longest bar's label
    ticks = [step * 10.0**power for power in range(-3, 5) for step in (1, 3)]
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:g}×" for tick in ticks], fontsize=9, color=MUTED)
    axes.set_yticks(range(len(bars)), [f"{r.op}: {r.case}" for r, _ in bars], fontsize=9, color=INK)
    axes.set_xlim(low, high)
    axes.set_ylim(len(bars) - 0.4, -0.6)
    axes.minorticks_off()
    axes.tick_params(length=0)
    axes.grid(axis="x", color="#e4e7eb")
    axes.set_axisbelow(True)
    axes.axvline(1, color=INK, linewidth=1)
    for spine in axes.spines.values():
        spine.set_visible(False)
    figure.suptitle("torchops: times as fast as the fastest peer", fontweight="bold", color=INK)
    figure.supxlabel(f"{subtitle}; medians; logarithmic scale", fontsize=9, color=MUTED)
    figure.savefig(path)
    return True
