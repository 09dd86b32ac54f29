"""Showing how far a sweep has got."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..engine.admission import Load
from .document import Document, Range, Table
from .progress import Progress
from .words import count, dollars, percent, told_apart

MAX_VARIANTS = 20


@dataclass(frozen=True)
class SweepProgress(Progress):
    """The state of a sweep's variants together, and of each. Those that stopped plan no more trials."""

    variants: Mapping[str, Progress] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, variants: Mapping[str, Progress], seconds: float) -> SweepProgress:
        """Add up the variants."""
        each = list(variants.values())
        statuses, loads = [one.status for one in each], [one.load for one in each if one.load is not None]
        counts = {status: sum(one.counts[status] for one in each) for status in each[0].counts}
        counts["not_run"] -= sum(one.counts["not_run"] for one in each if one.status == "stopped")
        spent = [one.spent for one in each if one.spent is not None]
        load = Load(
            sum(one.running for one in loads),
            sum(one.held for one in loads),
            next(filter(None, (one.limit_reason for one in loads)), None),
            sum(one.dollars_a_minute or 0.0 for one in loads),
        )
        status = next((status for status in ("running", "interrupted") if status in statuses), "completed")
        resumed, going = sum(one.resumed for one in each), statuses.count("running")
        remark = f"{going:,} of {count(len(each), 'variant')} going" * bool(going)
        return cls(
            name, status, counts, 0, resumed, sum(spent) if spent else None, seconds, load, remark, variants
        )

    def document(self) -> Document:
        """Add a row for each of the leading variants, while the sweep lasts."""
        if self.status != "running":
            return super().document()
        rates = {
            name: one.counts["passed"] / one.decided for name, one in self.variants.items() if one.decided
        }
        names = sorted(
            self.variants, key=lambda name: (self.variants[name].status == "stopped", -rates.get(name, 0))
        )
        rows: list[list[str | Range]] = []
        for name, short in zip(names, told_apart(names[:MAX_VARIANTS], 60)):
            one = self.variants[name]
            done = sum(one.counts.values()) - one.counts["not_run"]
            spent = "" if one.spent is None else dollars(one.spent)
            rows.append([short, f"{done:,}", percent(rates.get(name)), spent, one.status])
        more = f"And {len(names) - len(rows):,} more." * (len(names) > len(rows))
        headers = ["variant", "trials", "passed so far", "spent", ""]
        return [*super().document(), Table("", headers, "lrrrl", rows, more)]
