"""Telling which tool wrote a file, and handing it to that tool's reader."""

from ...tracing.otel.attributes import ExportedSpan
from ..formats.files import PathLike, existing_file, read_text
from ..formats.json import parse_documents
from .inspect_ai import is_inspect_log, read_inspect_archive, read_inspect_json
from .langfuse import is_langfuse, read_langfuse
from .log import Log, Scores
from .otel import read_spans
from .promptfoo import promptfoo_results, read_promptfoo


def read_log(path: PathLike) -> Log | None:
    """Read a log of Inspect AI or promptfoo. None if the file holds other JSON."""
    name, file = str(path), existing_file(path)
    if file.suffix.lower() == ".eval":
        return read_inspect_archive(file, name)
    documents = parse_documents(read_text(path), name)
    document = documents[0] if len(documents) == 1 and promptfoo_results(documents) is None else documents
    if isinstance(document, dict) and is_inspect_log(document):
        return read_inspect_json(document, name)
    return None if promptfoo_results(document) is None else read_promptfoo(document, name, file.stem)


def read_traces(path: PathLike) -> tuple[list[ExportedSpan], dict[str, Scores]]:
    """Return the spans in an export, and the scores that it has for each trace."""
    documents = parse_documents(read_text(path), str(path))
    if is_langfuse(documents):
        return read_langfuse(documents, str(path))
    return read_spans(documents, str(path)), {}
