"""The judge that checks each claim of an answer against what was retrieved."""

import re
from collections.abc import Callable
from typing import Any

from ..._util.values import quote
from ...model.configs import RetryPolicy
from ...model.score import Score
from ..builtin.documents import Source
from ..builtin.matching import as_text, structure_of
from ..builtin.retrieval import tool_name
from ..free_text import after_reasoning
from .judge import Judge
from .material import Material
from .rubrics import fenced
from .verdicts import read_verdict

_VERDICTS = ("SUPPORTED", "UNSUPPORTED", "NO_CLAIM")
_ANSWER_KEYS = ("answer", "response", "result", "output")
_PROMPT = """{notice}Check an answer against the documents that were retrieved for it. The answer is \
split into numbered statements. Go by the documents alone, and not by what you know.

Question:
{question}

Documents:
{documents}

Statements:
{statements}

Give each statement one verdict:
SUPPORTED: All that it asserts is stated in the documents, or follows from them.
UNSUPPORTED: Some of what it asserts is missing from the documents, or contradicts them.
NO_CLAIM: It asserts no fact, as with a greeting, a heading, a question or saying that it does not know.

Reply with one line for each of the {count} statements, in order, in this form:
<number>. <a short reason> Verdict: <SUPPORTED, UNSUPPORTED or NO_CLAIM>"""

# Unlike `free_text.sentences`, this keeps each stop, since the judge and the user are shown the claims.
_CLAIM_END = re.compile(r"(?:(?<=[.!?])|(?<=[.!?][\"')\]”]))[ \t]+(?![a-z\[])|(?<=[。！？])|\n")
_ABBREVIATION = re.compile(r"(?:\b(?:[A-Z]|Mrs?|Ms|Dr|Prof|St|No|Fig|vs|e\.g|i\.e|approx)|\A\d+)\.\Z")
_BULLET = re.compile(r"\A\s*(?:[-*•#]+|\d+[.)])\s+")
_ITEM = re.compile(r"(?im)^[ \t*#|-]*(?:(?:statement|claim) )?[\[(]?(\d{1,4})\**(?:[.:)\]]| [-|])")
_EDGE_VERDICT = re.compile(r"\A\W*({0})\b(?! or )|(?:[.:|-]\W*)({0})\W*\Z".format("|".join(_VERDICTS)))


def claims_of(output: str) -> list[str]:
    """Split an answer into its sentences and list items."""
    data = structure_of(output) if output.startswith("{") else None
    if isinstance(data, dict):
        output = next((as_text(data[key]) for key in _ANSWER_KEYS if key in data), output)
    claims: list[str] = []
    for line in output.splitlines():
        pending = ""
        for part in _CLAIM_END.split(_BULLET.sub("", line)):
            pending = f"{pending} {part}".strip()
            if not _ABBREVIATION.search(pending[-12:]):
                claims.append(pending)
                pending = ""
        claims.append(pending)
    return [claim for claim in claims if any(map(str.isalnum, claim))]


class Faithfulness(Judge):
    """The judge that `faithfulness` returns."""

    evaluator_type = "llm_judge"
    source = Source()

    def _questions(self, material: Material) -> list[str]:
        documents = material.documents(self.source)
        claims = claims_of(material.output) or [material.output]
        statements = "\n".join(f"{number}. {claim}" for number, claim in enumerate(claims, 1))
        notice, texts = fenced({"question": material.input, "documents": documents, "statements": statements})
        return [_PROMPT.format(notice=notice, count=len(claims), **texts)]

    def _read(self, reply: object, material: Material) -> Score:
        text, _ = self._text_and_usage(reply)
        claims = claims_of(material.output) or [material.output]
        verdicts = _verdicts(after_reasoning(text), len(claims))
        unsupported = [claim for claim, verdict in zip(claims, verdicts) if verdict == "UNSUPPORTED"]
        count = len(claims) - verdicts.count("NO_CLAIM")
        details = {
            "claims": [{"claim": claim, "verdict": verdict} for claim, verdict in zip(claims, verdicts)],
            "unsupported": unsupported,
            "raw_completion": text,
        }
        if not count:
            return Score.skip(self.name, "the answer makes no claim", metadata=details)
        explanation = f"{count - len(unsupported)} of {count} claims are supported"
        if unsupported:
            explanation += f"; not supported: {'; '.join(quote(claim, 300) for claim in unsupported)}"
        return Score(self.name, 1 - len(unsupported) / count, explanation=explanation, metadata=details)


def _verdicts(reply: str, count: int) -> list[str]:
    """Return the verdict on each statement. A reply that leaves one out is a `ValueError`."""
    _, *parts = _ITEM.split(reply)
    found: dict[int, str] = {}
    for number, said in zip(parts[::2], parts[1::2]) if parts else [("1", reply)]:
        said = re.sub(r"(?i)\bnot[ _]supported\b", "UNSUPPORTED", said.strip().partition("\n\n")[0])
        try:
            found[int(number)] = read_verdict(said, _VERDICTS)
        except ValueError:
            edges = {first or last for first, last in _EDGE_VERDICT.findall(said)}
            if len(edges) == 1:
                found[int(number)] = edges.pop()
    missing = [number for number in range(1, count + 1) if number not in found]
    if missing or len(found) > count:
        problem = (
            f"no clear verdict on statement {missing[0]}" if missing else "verdicts on too many statements"
        )
        raise ValueError(f"the reply has {problem}: {quote(reply)}")
    return [found[number] for number in range(1, count + 1)]


def faithfulness(
    complete: Callable[[str], Any],
    name: str = "faithfulness",
    *,
    tool: str | None = None,
    retry: RetryPolicy | int | None = None,
    samples: int = 1,
    timeout: float | None = None,
) -> Faithfulness:
    """Make a judge whose score is the share of an answer's claims that the retrieved documents support.

    Each sentence is a claim, and one call judges them all. The score's explanation, and its
    `metadata["unsupported"]`, name those that are not supported. An answer without a claim is not scored.

    Args:
        complete: Sends a prompt to a model, sync or async, and returns text or a `JudgeResponse`.
        name: The name of its score.
        tool: The tool or retriever whose results are the documents. By default they are found as by
            `retrieval`, or else are the results of every tool.
        retry: As for `LLMRubricEvaluator`, as are `samples` and `timeout`.
    """
    judge = Faithfulness(name, complete, None, retry, samples, timeout)
    judge.source = Source(tool_name(tool))
    return judge
