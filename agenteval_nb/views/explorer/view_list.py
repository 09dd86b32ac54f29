"""The one list of the explorer's views. The tabs, the `view` trait and the script are all made from it."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

Kind = Literal["run", "comparison"]


class View(NamedTuple):
    """A tab. `js/views/<script>.js` draws it, and a saved file leaves it out if it `writes`."""

    name: str
    label: str
    script: str
    writes: bool = False


VIEWS: dict[Kind, tuple[View, ...]] = {
    "run": (
        View("failures", "Failures", "failures"),
        View("breakdown", "Breakdown", "breakdown"),
        View("classes", "Classes", "classes"),
        View("flaky", "Flaky", "flaky"),
        View("label", "Label", "label", writes=True),
        View("review", "Review", "review", writes=True),
        View("edits", "Case edits", "edits", writes=True),
        View("report", "Report", "report"),
    ),
    "comparison": (
        View("cases", "Changed cases", "cases"),
        View("breakdown", "Breakdown", "changes"),
        View("report", "Report", "report"),
    ),
}


def tabs(
    kind: Kind, totals: Mapping[str, int | None], writable: bool = False, without: tuple[str, ...] = ()
) -> list[tuple[str, str, int | None]]:
    """Return the name, label and count of each view that applies."""
    views = [view for view in VIEWS[kind] if (writable or not view.writes) and view.name not in without]
    return [(view.name, view.label, totals.get(view.name)) for view in views]
