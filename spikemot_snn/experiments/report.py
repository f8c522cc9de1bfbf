"""An ablation's tables and plots, after the paper's Table 7 and Figures 8 to 10."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from spikemot_snn.files import PathLike, atomic_path

METRICS = ("HOTA", "DetA", "AssA", "MOTA", "IDF1")
_AXES = {
    "backbone": "backbone",
    "threshold": "threshold",
    "duration": "duration (slices)",
    "granularity": "granularity (ms)",
    "interval": "detector interval (ms)",
}


def markdown(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """A table whose first row is its header, and which lines up as plain text. So many columns align `left`."""
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * width if index < left else "-" * (width - 1) + ":" for index, width in enumerate(widths)]
    return "\n".join(
        "| "
        + " | ".join(cell.ljust(widths[i]) if i < left else cell.rjust(widths[i]) for i, cell in enumerate(row))
        + " |"
        for row in (rows[0], rule, *rows[1:])
    )


def tables(results: pd.DataFrame) -> str:
    """For each factor, the mean over seeds and their sample standard deviation."""

    def cell(values: pd.Series) -> str:
        return f"{values.mean():.1f}" + (f" ± {values.std():.1f}" if len(values) > 1 else "")

    parts = []
    for factor, rows in results.groupby("factor", sort=False):
        lines = [
            [value, *(cell(seeds[name]) for name in (*METRICS, "IDSW")), f"{seeds['speed'].mean():.2g}"]
            for value, seeds in rows.groupby("value", sort=False)
        ]
        parts.append(markdown([[_AXES[factor], *METRICS, "IDSW", "× real time"], *lines]))
    return "\n\n".join(parts)


def write_report(results: pd.DataFrame, out: PathLike) -> str:
    """Write `results.csv`, `results.md` and `FACTOR.png`, and return the tables."""
    text = tables(results)
    with atomic_path(Path(out, "results.csv")) as scratch:
        results.to_csv(scratch, index=False, float_format="%.6g")
    with atomic_path(Path(out, "results.md")) as scratch:
        scratch.write_text(text + "\n", "utf-8")
    for factor, rows in results.groupby("factor", sort=False):
        with atomic_path(Path(out, f"{factor}.png")) as scratch:
            plot(factor, rows).savefig(scratch, dpi=110)
    return text


def plot(factor: str, rows: pd.DataFrame) -> Any:
    """A panel for each score, with a dot for each seed and a mark at their mean. Duration also shows the speed."""
    from matplotlib.figure import Figure

    names, values = ["HOTA", "MOTA", "IDF1", *["speed"] * (factor == "duration")], list(rows["value"].unique())
    named = factor == "backbone"
    places = {value: index if named else float(value) for index, value in enumerate(values)}
    figure = Figure((2.9 * len(names), 2.9))
    figure.subplots_adjust(0.22 / len(names), 0.17, 0.99, 0.89, 0.34)
    x = rows["value"].map(places)
    for name, axes in zip(names, np.ravel(figure.subplots(1, len(names))), strict=True):
        means = rows[name].groupby(x).mean()
        axes.plot(x, rows[name], "o", color="0.55", markersize=4, label="one seed")
        axes.plot(means.index, means, "_" if named else "o-", markersize=22 if named else 4, mew=2, label="mean")
        axes.set(xscale="linear" if named else "log", xlabel=_AXES[factor])
        axes.set_ylabel("× real time" if name == "speed" else name)
        axes.set_xticks(list(places.values()), [value.upper() for value in values])
        axes.minorticks_off()
        axes.margins(0.15)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(handles=list(figure.axes[0].lines), loc="upper center", ncols=2, frameon=False)
    return figure
