"""What a source replies, and the script in `js/` reads. Users' texts in it are masked and cut to size."""

from collections.abc import Mapping
from typing import Literal, NotRequired, TypedDict

Request = Mapping[str, object]
Reply = Mapping[str, object]  # any of the replies below
Segments = list[tuple[str, bool]]  # the pieces of a text, each with whether another text lacks it
Choices = list[tuple[str, int]]  # a menu's values, each with the number of rows that it lists


class Refusal(TypedDict):
    """Why a request could not be answered."""

    error: str


class Done(TypedDict):
    """A change was made to the labels of this trial."""

    id: int


class Page[Row](TypedDict):
    """Up to `size` of `total` rows, from the one at `offset`."""

    total: int
    offset: int
    size: int
    rows: list[Row]


class Count(TypedDict):
    """A part of the header's bar. It can be clicked if it has the `name` of a filter's value."""

    name: str | None
    status: str
    total: int
    word: NotRequired[str]


class Header(TypedDict):
    """The top of the static report, with all of its notices and labelled values."""

    title: str
    detail: str
    lead: str
    rest: str
    tone: str
    lines: list[str]
    notices: list[str]
    facts: list[tuple[str, str]]


class Overview(TypedDict):
    """The header, the tabs (name, label and count), and the menus that every explorer has."""

    header: Header
    counts: list[Count]
    views: list[tuple[str, str, int | None]]
    tags: list[str]
    columns: list[str]
    offline: NotRequired[bool]


class RunOverview(Overview):
    """`labeller` is the name to label under, if known, and `durable` whether labels go to disk at once."""

    kind: Literal["run"]
    id: str
    running: bool
    failures: int
    attempts: int
    statuses: Choices
    scorers: list[str]
    sorts: list[tuple[str, str]]
    labeller: str | None
    durable: bool


class ComparisonOverview(Overview):
    """`changes` has each filter's value, label and count. `names` are those of the old and the new run."""

    kind: Literal["comparison"]
    changes: list[tuple[str, str, int]]
    names: list[str]


class Report(TypedDict):
    """The static report, in which users' text is escaped."""

    html: str


class TrialRow(TypedDict):
    """A trial in a list. `figure` is the value that the list is sorted by."""

    id: int
    case: str
    attempt: str | None
    status: str
    input: str
    why: str
    figure: NotRequired[str]


class Image(TypedDict):
    """An image as a `data:` address, or a link that is never fetched. With neither, it was too large."""

    label: str
    data: str | None
    link: str | None


class Said(TypedDict):
    """A message, with the places among the trial's steps of the tool calls that it made."""

    role: str
    text: str
    steps: list[int]
    images: NotRequired[list[Image]]


class NewMessages(TypedDict):
    """What a prompt holds after the `earlier` messages that it shares with the model call before it."""

    earlier: int
    messages: list[Said]


class Step(TypedDict):
    """A span. `bar` is its start and length from 0 to 1. A prompt that extends another has only `new`."""

    kind: str
    role: str | None
    name: str
    preview: str
    duration: str
    facts: list[str]
    input: str | None
    new: NewMessages | None
    output: str | None
    problem: str | None
    unfinished: bool
    retry: str | None
    bar: tuple[float, float] | None


class ScoreRow(TypedDict):
    """A score. `value` is its place from 0 to 1 on its scale, if that has two ends."""

    name: str
    status: str
    value: float | None
    shown: str
    decides: bool
    reason: str | None
    traceback: str | None


class Outcome(TypedDict, total=False):
    """What is withheld from someone who labels a trial."""

    status: str
    why: str | None
    scores: list[ScoreRow]
    metadata: list[tuple[str, str | None]]


class TrialDetail(Outcome):
    """Everything about a trial. `row` is its case's, and `cut` whether anything was left out."""

    id: int
    row: int
    case: str
    attempt: str | None
    tags: list[str]
    more_tags: int
    facts: list[str]
    input: str | None
    input_messages: list[Said]  # the input, if it is a list of chat messages
    images: list[Image]
    expected: Segments | None
    actual: Segments | None
    extracted: bool
    output: str | None
    traceback: str | None
    messages: list[Said]
    message_count: int
    steps: list[Step]
    step_count: int
    traced_time: str | None
    cut: bool


class AlignedCalls(TypedDict):
    """Two calls' places among their trials' steps, with None opposite a call that only one made."""

    steps: list[int | None]
    same: bool
    inputs: NotRequired[tuple[Segments | None, Segments | None]]
    outputs: NotRequired[tuple[Segments | None, Segments | None]]


class Pair(TypedDict):
    """Two trials' differences. `fork` is the place in `calls` of the first one."""

    outputs: tuple[Segments | None, Segments | None]
    calls: list[AlignedCalls]
    more_calls: int
    fork: int | None
    finding: str
    cut: bool


class Groups(TypedDict):
    """Each failure group's description and size. Its place here is its id."""

    groups: Choices


class SliceCard(TypedDict):
    """Cases that fail more than chance explains."""

    name: str
    cases: int
    rate: str
    rest: str
    p: str


class Slices(TypedDict):
    """The slices found, if any."""

    slices: list[SliceCard]


# A mean and its interval as places on an axis from 0 to 1, its cases, and the mean and interval in words.
Cell = tuple[float, float, float, int, str, str]


class MetricCells(TypedDict):
    """A metric, or with no `scorer` the pass rate, in each group.

    Attributes:
        in_map: Whether the heat map of scorers has it.
        sort: For a graded metric, the order that lists its worst trials first.
        ticks: The ends and the middle of its axis.
    """

    scorer: str | None
    in_map: bool
    sort: str | None
    lower_is_better: bool
    ticks: list[str]
    overall: Cell | None
    cells: list[Cell | None]


class Breakdown(TypedDict):
    """Each metric by group. `within` is each tool's effect within a case, and `unit` what intervals count."""

    labels: list[str]
    metrics: list[MetricCells]
    within: list[str] | None
    unit: str | None
    more_groups: int
    more_scorers: int


class Confusion(TypedDict):
    """The number of trials, `counts[expected][answered]`. `classes` has each row's figures in words."""

    expected: list[str]
    answered: list[str]
    counts: list[list[int]]
    classes: list[tuple[str, str, str]]
    summary: str


class FlakyRow(TypedDict):
    """A case that both passed and failed: each attempt's id, number and status, and one of each outcome."""

    id: int
    case: str
    input: str
    passed: int
    decided: int
    attempts: list[tuple[int, int, str]]
    pair: list[int]


class GivenLabel(TypedDict):
    """One person's verdict."""

    by: str
    passed: bool
    note: str
    when: str


class Corrected(TypedDict):
    """The pass rate that the labels imply: with its interval as numbers, and both in words."""

    range: tuple[float, float, float]
    shown: str
    interval: str


class ScorerTally(TypedDict):
    """What the labels say of a scorer. The counts are `matrix[verdict][label]`."""

    matrix: list[list[int]]
    agreement: str
    kappa: str | None
    judged: tuple[float | None, str]
    corrected: Corrected | None
    left_out: list[str]


class Tally(TypedDict):
    """How many trials have a label, who gave how many, and how far they agree on those that they share."""

    labelled: int
    total: int
    people: Choices
    shared: int
    agreement: str
    kappa: str | None
    unsettled: int
    scorer: ScorerTally | None


class Draw(TypedDict):
    """The trial to label, with the asker's own label of it."""

    scorers: list[str]
    scorer: str | None
    trial: TrialDetail | None
    label: GivenLabel | None
    tally: Tally


class LabelledRow(TypedDict):
    """A trial with everyone's labels. `verdict` is the majority's, or None for a tie."""

    id: int
    case: str
    input: str
    verdict: bool | None
    labels: list[GivenLabel]


class EditedCase(TypedDict):
    """A case with pending edits: its reference before and after, and the tags added."""

    row: int
    case: str
    input: str
    expected: tuple[str, str] | None
    tags: list[str]
    collected: bool


class EditedCases(TypedDict):
    """Every case with pending edits."""

    rows: list[EditedCase]


class CaseRows(TypedDict):
    """The rows of some cases."""

    rows: list[int]


class CaseFile(TypedDict):
    """A file of cases to download."""

    name: str
    text: str


class ChangedCase(TypedDict):
    """A case of a comparison in a list. `said` and `trials` are the old run's and then the new one's."""

    id: int
    status: str
    word: str
    case: str
    input: str
    said: list[str]
    means: str | None
    trials: list[int]


class ChangeRow(TypedDict):
    """A change with its interval from -1 to 1, where above 0 is better; and its figures in words."""

    label: str
    cases: int
    range: list[float]
    words: list[str]
    verdict: str
    tone: str


class Changes(TypedDict):
    """The change overall, by group and in each scorer."""

    overall: ChangeRow
    groups: list[ChangeRow]
    more_groups: int
    scorers: list[ChangeRow]
