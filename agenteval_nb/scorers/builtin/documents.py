"""Finding what a trial retrieved: in a retriever's span, a tool's result, a column or the output."""

import ast
import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..._util.values import jsonable, quote
from ...model.span import Span
from ...model.trial import Trial
from .matching import as_text, parse_json
from .tool_calls import listed

Document = str | int | float | dict[str, object]

# docs/retrieval.md lists the same keys.
_DOCUMENT_IDS = ("doc_id", "document_id", "docid")
_OTHER_IDS = ("id", "_id", "id_", "chunk_id", "node_id", "source", "url", "uri", "path", "file_name", "title")
_TEXTS = ("text", "page_content", "content", "document", "chunk", "passage", "snippet", "body")
_INNER = ("metadata", "meta", "node", "payload", "_source", "document")
_IN_OUTPUTS = ("retrieved_docs", "retrieved_contexts", "contexts", "context", "source_documents", "documents")
_IN_RESULTS = (*_IN_OUTPUTS, "docs", "results", "hits", "matches", "chunks", "nodes", "items", "data")
_HOW_TO_POINT = (
    "Trace the function that returns them with ae.traced, and name it as in ae.retrieval(tool='search'); "
    "or return them under 'retrieved_docs' in a dict; or record them in a retrieved_docs column."
)


class NotFound(LookupError):
    """What was retrieved, or what identifies it, cannot be told from a trial."""


NotFound.__name__ = "LookupError"


@dataclass(frozen=True)
class Source:
    """Where a run's retrieved documents are, as far as the user has said.

    Attributes:
        tool: The name of the tool or retriever that returns them.
        id: The key, the dotted path or the function that gives a document's id.
    """

    tool: str | None = None
    id: str | Callable[[Any], object] | None = None

    def ranking(self, trial: Trial, judged: Collection[str], any_tool: bool = False) -> list[str]:
        """Return the ids that a trial retrieved, best first, each at its first place.

        Args:
            judged: The ids that the case knows, which show which of a document's keys is meant.
            any_tool: Whether the results of several tools may be put together, as when order is of no matter.

        Raises:
            NotFound: If there is no ranking, or its documents have no ids.
        """
        found = self._documents(trial)
        if not found and self.tool is None and isinstance(output := jsonable(trial.output), list):
            found = {"the output": documents} if (documents := _documents_in(output, ())) is not None else {}
        if not found:
            raise self._not_found(trial)
        if len(found) > 1 and not any_tool:
            raise NotFound(
                f"{' and '.join(found)} each returned a list. Say which is the ranking with tool=."
            )
        documents = [document for each in found.values() for document in each]
        ids = [self._id_of(document, judged) for document in documents]
        if self.id is None and documents and not any(id in judged for id in ids):
            _check_ids(documents, judged)
        return list(dict.fromkeys(ids))

    def texts(self, trial: Trial) -> list[str]:
        """Return the texts that a trial retrieved. A tool's result that is no list is one text.

        Raises:
            NotFound: If nothing shows what was retrieved, or there are only ids.
        """
        found = self._documents(trial)
        texts = [_text_of(document) for each in found.values() for document in each]
        if found.keys() <= {call.name for call in trial.tool_calls}:
            calls = [call for call in trial.tool_calls if self.tool in (None, call.name)]
            prose = [call.output for call in calls if call.output and _result_of(call) is None]
            texts += prose
            if prose:
                return list(dict.fromkeys(texts))
        if not found:
            raise self._not_found(trial)
        if texts and all(text.isascii() and len(text.split()) < 2 for text in texts):
            raise NotFound(
                f"only ids were retrieved, such as {quote(texts[0])}, but a judge needs the texts."
            )
        return list(dict.fromkeys(texts))

    def _documents(self, trial: Trial) -> dict[str, list[Document]]:
        """Return the documents of the surest source that the trial has, by the name of what gave them."""
        steps = [span for span in trial.spans if span.retry == trial.retries]
        retrievers = [span for span in steps if span.attributes and span.attributes.get("retriever")]
        from_tools = _by_name([span for span in steps if span.kind == "tool"])
        if self.tool is not None:
            named = [span for span in (*retrievers, *trial.tool_calls) if span.name == self.tool]
            if named:
                return {self.tool: []} if all(span.status == "error" for span in named) else _by_name(named)
            did_not_search = steps and not (from_tools or retrievers) and trial.retrieved_docs is None
            return {self.tool: []} if did_not_search else {}
        if outermost := _by_name([s for s in retrievers if not any(_encloses(o, s) for o in retrievers)]):
            return {"the retriever": [document for each in outermost.values() for document in each]}
        column = _documents_in(jsonable(trial.retrieved_docs), ())
        if column is not None and not (from_tools and any(span.start is not None for span in steps)):
            return {"the column": column}
        output = None if isinstance(trial.output, str) else jsonable(trial.output)
        returned = _documents_in(output, _IN_OUTPUTS) if isinstance(output, dict) else None
        if returned is not None:
            return {"the output": returned}
        return {"search_docs": from_tools["search_docs"]} if "search_docs" in from_tools else from_tools

    def _not_found(self, trial: Trial) -> NotFound:
        calls = listed(trial.tool_calls)
        if self.tool is not None:
            return NotFound(
                f"no call of {self.tool} returned a list of documents (calls: {calls}). {_HOW_TO_POINT}"
            )
        return NotFound(f"no retrieved documents were found (tool calls: {calls}). {_HOW_TO_POINT}")

    def _id_of(self, document: Document, judged: Collection[str]) -> str:
        if callable(self.id):
            return as_text(self.id(document))
        if not isinstance(document, dict):
            return as_text(document)
        if self.id is not None:
            value = next(_values(document, (self.id,)), None)
            if value is None:
                raise NotFound(f"id={self.id!r} is not in the document {quote(document)}.")
            return value
        ids = [*_values(document, _DOCUMENT_IDS)][:1] or [*_values(document, _OTHER_IDS), _text_of(document)]
        return next((id for id in ids if id in judged), ids[0])


def texts_of(column: object) -> list[str]:
    """Return the texts of a case's `retrieved_docs`."""
    documents = _documents_in(jsonable(column), ())
    if documents is None:
        raise NotFound("the case has no retrieved_docs.")
    return list(map(_text_of, documents))


def _encloses(outer: Span, inner: Span) -> bool:
    """A retriever that reranks or merges calls others, whose results are not what the agent was given."""
    if outer.start is None or outer.end is None or inner.start is None or inner.end is None:
        return False
    return outer.name != inner.name and outer.start < inner.start and inner.end <= outer.end


def _by_name(spans: Sequence[Span]) -> dict[str, list[Document]]:
    found: dict[str, list[Document]] = {}
    for span in spans:
        if (documents := _result_of(span)) is not None:
            found.setdefault(span.name, []).extend(documents)
    return found


def _result_of(span: Span) -> list[Document] | None:
    """Read a result that is JSON, or that a framework wrote for the model with `str`."""
    text = (span.output or "").strip()
    if span.status != "error" and text[:1] in ("[", "{"):
        for parse in (parse_json, ast.literal_eval):
            with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                return _documents_in(jsonable(parse(text)), _IN_RESULTS)
    return None


def _documents_in(value: object, keys: Sequence[str]) -> list[Document] | None:
    if isinstance(value, dict):
        ids, texts = value.get("ids"), value.get("documents")
        if isinstance(ids, list) and ids and isinstance(ids[0], list):  # Chroma's columns, for one query
            first = texts[0] if isinstance(texts, list) and texts else [None] * len(ids[0])
            return [{"id": id, "text": text} for id, text in zip(ids[0], first)]
        return next(
            (found for key in keys if (found := _documents_in(value.get(key), keys)) is not None), None
        )
    if not isinstance(value, list):
        return None
    items = [item[0] if isinstance(item, list) and len(item) == 2 else item for item in value]  # with scores
    return items if all(isinstance(item, str | int | float | dict) for item in items) else None


def _places(document: Mapping[str, object]) -> Iterator[Mapping[str, object]]:
    yield document
    for key in _INNER:
        if isinstance(inner := document.get(key), dict):
            yield from _places(inner)


def _values(document: Mapping[str, object], keys: Sequence[str]) -> Iterator[str]:
    for key in keys:
        for place in _places(document):
            value = place.get(key)
            if value is None and "." in key:
                value = place
                for part in key.split("."):
                    value = value.get(part) if isinstance(value, dict) else None
            if isinstance(value, str | int | float):
                yield as_text(value)


def _text_of(document: Document) -> str:
    text = next(_values(document, _TEXTS), None) if isinstance(document, dict) else None
    return text or as_text(document)


def _check_ids(documents: Sequence[Document], judged: Collection[str]) -> None:
    """Nothing relevant was found. That is no miss if the ids were looked for in the wrong place."""
    for document in documents:
        for place in _places(document) if isinstance(document, dict) else ():
            for key, value in place.items():
                if isinstance(value, str) and value in judged and not value.isdecimal():
                    raise NotFound(f"the relevant {quote(value)} is a document's {key!r}. Pass id={key!r}.")
    if judged and all(" " not in id for id in judged) and not any(map(_has_id, documents)):
        raise NotFound(
            f"the retrieved documents have no ids to compare with relevant_docs: {quote(documents[0])}. "
            "Say which key or function gives a document's id with id=."
        )


def _has_id(document: Document) -> bool:
    if isinstance(document, dict):
        return next(_values(document, (*_DOCUMENT_IDS, *_OTHER_IDS)), None) is not None
    return len(str(document).split()) < 6
