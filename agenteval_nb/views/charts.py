"""The few kinds of Plotly chart that the figures are made of, in one style."""

import html
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
lazy from plotly.graph_objects import Figure

from .document import COLOURS, Tone
from .scales import number
from .words import excerpt, told_apart

# A figure cannot know the notebook's theme. So it has no background, and its grey reads on any.
GREY, _CLEAR = "#7a7a7a", "rgba(0,0,0,0)"
RATE_AXIS = {"tickformat": ".0%", "range": [-0.02, 1.02]}
_SYMBOLS = {"good": "triangle-up", "bad": "triangle-down", "warn": "circle-open", "plain": "circle"}


class Dot(NamedTuple):
    """A value with its interval. `words` stand beside it."""

    label: object
    value: float
    low: float
    high: float
    words: str
    tone: Tone = "plain"


def literal(value: object, limit: int = 40) -> str:
    """Return a user's value so that Plotly reads neither tags nor maths in it."""
    return html.escape(" ".join(excerpt(value, limit).split()), quote=False).replace("$", "&#36;")


def labels_of(dots: Sequence[Dot], limit: int = 40) -> list[str]:
    """Return the dots' labels as `literal` does, keeping the parts in which long ones differ."""
    return [literal(name, limit + 2) for name in told_apart([excerpt(dot.label, 400) for dot in dots], limit)]


def figure(title: str, subtitle: str, height: int = 380, **layout: object) -> Figure:
    """Return an empty figure. `title` and `subtitle` must already be `literal`."""
    axis = {
        "gridcolor": "rgba(128,128,128,0.2)",
        "exponentformat": "none",
        "zeroline": False,
        "automargin": True,
        "ticklabelstandoff": 4,
        "title": {"standoff": 10, "font": {"size": 13}},
    }
    style = {
        "font": {"family": "system-ui, -apple-system, 'Segoe UI', sans-serif", "size": 13, "color": GREY},
        "paper_bgcolor": _CLEAR,
        "plot_bgcolor": _CLEAR,
        "xaxis": axis,
        "yaxis": axis,
        "hoverlabel": {"bgcolor": "white", "font": {"color": "#222"}},
    }
    heading = f'<b>{title}</b><br><span style="font-size:12px;color:{GREY}">{subtitle}</span>'
    made = Figure(
        layout={
            "template": {"layout": style},
            "title": {"text": heading, "x": 0, "pad": {"l": 16}, "y": 1 - 28 / height, "font": {"size": 15}},
            "height": height,
            "margin": {"l": 60, "r": 30, "t": 80, "b": 56},
            "showlegend": False,
        }
    )
    return made.update_layout(**layout)


def blank(title: str, why: str) -> Figure:
    """Return a figure that says why there is nothing to draw."""
    hidden = {"visible": False}
    return figure(title, literal(why, 200), 140, xaxis=hidden, yaxis=hidden)


def points_with_intervals(dots: Sequence[Dot], places: Sequence[object], across: bool) -> dict[str, Any]:
    """Return a trace of dots with error bars, whose values run `across` or up."""
    value, other = ("x", "y") if across else ("y", "x")
    return {
        "type": "scatter",
        "mode": "markers",
        "cliponaxis": False,
        value: [dot.value for dot in dots],
        other: list(places),
        f"error_{value}": {
            "array": [max(0.0, dot.high - dot.value) for dot in dots],
            "arrayminus": [max(0.0, dot.value - dot.low) for dot in dots],
            "color": "rgba(110,150,185,0.65)",
            "thickness": 2,
            "width": 0 if across else 4,
        },
        "marker": {
            "size": 11,
            "color": [COLOURS[dot.tone] for dot in dots],
            "symbol": [_SYMBOLS[dot.tone] for dot in dots],
        },
        "hovertext": [f"{literal(dot.label, 100)}<br>{dot.words}" for dot in dots],
        "hoverinfo": "text",
    }


def dot_plot(
    title: str, subtitle: str, dots: Sequence[Dot], axis: dict[str, Any], guide: float | None
) -> Figure:
    """Return a row for each dot: its label, its interval, and its words. `guide` is a dashed line."""
    rows = list(range(len(dots)))
    side = {"tickvals": rows, "range": [len(dots) - 0.5, -0.5], "showgrid": False, "ticklabelstandoff": 8}
    made = figure(
        title,
        subtitle,
        140 + 28 * max(len(dots), 2),
        xaxis=axis,
        yaxis={**side, "ticktext": labels_of(dots)},
        yaxis2={
            **side,
            "ticktext": [dot.words for dot in dots],
            "tickfont": {"size": 12, "color": GREY},
            "overlaying": "y",
            "side": "right",
        },
    )
    made.add_trace(points_with_intervals(dots, rows, across=True))
    made.add_scatter(x=[None], y=[None], yaxis="y2", hoverinfo="skip")  # an axis is only drawn if it is used
    if guide is not None:
        made.add_vline(guide, line={"color": GREY, "dash": "dash", "width": 1}, layer="below")
    return made


def name_dots(
    made: Figure, dots: Sequence[Dot], across: Sequence[float], edge: float, up: Sequence[float]
) -> None:
    """Write the dots' labels in a column at `edge`, a line apart, each joined to its dot.

    `across` has the dots' places on the horizontal axis, and `up` the ends of the vertical one.
    """
    order = sorted(range(len(dots)), key=lambda at: (-dots[at].value, across[at]))
    line = (up[1] - up[0]) * 17 / (made.layout.height - 150)
    heights = np.array([dots[at].value for at in order]) + line * np.arange(len(dots))
    lowest = up[0] + line * (len(dots) - 0.5)
    heights = np.maximum(np.minimum.accumulate(heights), lowest) - line * np.arange(len(dots))
    labels = labels_of(dots, 36)
    style = {"axref": "x", "ayref": "y", "xanchor": "left", "arrowwidth": 0.7, "standoff": 8}
    style["arrowcolor"] = "rgba(128,128,128,0.45)"
    made.update_layout(
        annotations=[
            {**style, "text": labels[at], "x": across[at], "y": dots[at].value, "ax": edge, "ay": height}
            for at, height in zip(order, heights.tolist())
        ],
        margin_r=30 + 8 * min(38, max(map(len, labels))),
    )


def matrix(
    title: str, subtitle: str, rows: Sequence[str], columns: Sequence[str], counts: np.ndarray
) -> Figure:
    """Return a grid of counts, each shaded by its share of its row."""
    axes = {
        axis: {"title": name, "tickvals": list(range(len(labels))), "showgrid": False}
        | {"ticktext": [literal(label, 26) for label in told_apart(labels, 24)]}
        for axis, name, labels in (("xaxis", "Answered", columns), ("yaxis", "Expected", rows))
    }
    made = figure(title, subtitle, 190 + max(150, 26 * len(rows)), **axes)
    made.add_heatmap(
        z=(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).round(3).tolist(),
        text=[[f"{n:,}" if n else "" for n in row] for row in counts.tolist()],
        texttemplate="%{text}",
        textfont={"color": "#111"},
        hovertemplate="%{text} trials, %{z:.0%} of the row<extra></extra>",
        colorscale=[[0, "#e4edf5"], [1, COLOURS["plain"]]],
        zmin=0,
        zmax=1,
        xgap=2,
        ygap=2,
        showscale=False,
    )
    return made.update_yaxes(autorange="reversed")


def log_ticks(low: float, high: float) -> dict[str, Any]:
    """Return a log axis's ticks with their values in full, where Plotly would put a bare 2 or 5."""
    powers = range(int(np.floor(np.log10(low))), int(np.ceil(np.log10(high))) + 1)
    ticks = [step * 10.0**power for power in powers for step in ((1, 2, 5) if len(powers) < 6 else (1,))]
    return {"tickvals": ticks, "ticktext": [number(tick, 1) for tick in ticks]}


def histogram(title: str, subtitle: str, unit: str, parts: dict[str, np.ndarray], bins: int = 30) -> Figure:
    """Return stacked counts of the values in each part. They are counted here, so the figure stays small."""
    every = np.concatenate(list(parts.values()))
    low, high = float(every.min()), float(every.max())
    wide = low > 0 and high > 30 * low
    edges = np.geomspace(low, high, bins + 1) if wide else np.linspace(low, high or 1.0, bins + 1)
    if low == high > 0:
        edges = np.linspace(0, low * 2, bins)
    drawn = np.log10(edges) if wide else edges
    axis: dict[str, Any] = {"title": unit + " (log scale)" * wide, "showgrid": False}
    if wide:  # Plotly's own log axis gives bars of unequal width
        ticks = log_ticks(low, high)
        axis |= {**ticks, "tickvals": np.log10(ticks["tickvals"]).tolist()}
    legend = {
        "orientation": "h",
        "x": 1,
        "xanchor": "right",
        "y": 1,
        "yanchor": "bottom",
        "traceorder": "normal",
    }
    made = figure(
        title, subtitle, xaxis=axis, yaxis_title="Trials", barmode="stack", bargap=0.06, legend=legend
    )
    if np.histogram(every, edges)[0].max() < 8:
        made.update_yaxes(dtick=1)  # and not a fraction of a trial
    looks = {"passed": ("passed", ""), "did not pass": ("failed", "/"), "unscored": ("unscored", ".")}
    for name, values in parts.items():
        if len(values):
            counts, (status, pattern) = np.histogram(values, edges)[0].tolist(), looks[name]
            made.add_bar(
                name=name,
                x=((drawn[:-1] + drawn[1:]) / 2).tolist(),
                y=counts,
                marker={"color": COLOURS[status], "pattern": {"shape": pattern, "size": 6, "solidity": 0.2}},
                hovertext=[
                    f"{n:,} {name}: {number(a)} to {number(b)}" for n, a, b in zip(counts, edges, edges[1:])
                ],
                hoverinfo="text",
            )
    return made.update_layout(showlegend=True)
