"""One HTTP request to a model and its reply: recorded as a span, and kept in or replayed from a cache."""

import json
import re
import sys
import threading
import time
from typing import Any

from pydantic_core import from_json, to_json

from ..._util.errors import error_line, warn_once
from ..._util.secrets import mask
from ..._util.values import encodable, jsonable, quote, shorten, to_text
from ...model.messages import Message
from ..dedupe import CLIENT, begin_call
from ..pricing import OLLAMA_PORT
from ..providers.protocol import ModelReply, Provider
from ..providers.registry import cause_named, cause_of, cause_of_reply, status_of
from ..scope import UNSENT, Scope
from ..usage import Json
from .cache import Entry, Key, ReplyCache
from .events import EventCutter, data_of
from .request import Request

_MEDIA = re.compile(r'"(data:[\w/+.-]+;base64,)?[A-Za-z0-9+/]{4000,}+=*"')
# Errors that come before any of the request has left, in httpx and in aiohttp.
_NOT_SENT = re.compile(
    r"Connect(?:or\w*)?(?:Error|Timeout)|ConnectionTimeout|PoolTimeout|Proxy|Unsupported|LocalProto"
)
_MOST_UNREAD = 200  # events
_UNREADABLE = "A model's reply could not be read for its trace"
_numbering = threading.Lock()


def prompt_text(prompt: object) -> str | None:
    """Return a prompt as text, without the bytes of its images and files."""
    return _plain_text(jsonable(prompt))


def _plain_text(plain: object) -> str | None:
    if plain is None:
        return None
    try:
        text = encodable(plain) if isinstance(plain, str) else to_json(plain).decode()
    except ValueError:  # a lone surrogate
        text = to_text(plain)
    if len(text) < 4000 or (type(plain) is list and all(map(_is_only_text, plain))):
        return text
    return _MEDIA.sub(r'"\1…"', text) if "base64" in text or "input_audio" in text else text


def _is_only_text(message: object) -> bool:
    return type(message) is dict and type(message.get("content")) is str


def parse(content: bytes) -> Any:
    """Return JSON as data."""
    try:
        return from_json(content)
    except ValueError:  # the faster parser refuses lone surrogates, which a model's tokens can be
        return json.loads(content)


def unwinding() -> BaseException | None:
    """Return the cancellation or interrupt because of which a body is being closed, if any."""
    error = sys.exception()
    return None if isinstance(error, Exception | GeneratorExit) else error


class Exchange:
    """Reads a reply's bytes as its caller reads them.

    Attributes:
        kept: The cache's reply to this request, if it has one.
        may_add_usage: Whether this is a chat stream that reports no tokens, and may be asked to.
        hides_usage: Whether tokens were asked for on the caller's behalf, who must not get that event.
        held: Whole events that the caller has yet to get.
    """

    def __init__(
        self,
        scope: Scope | None,
        cache: ReplyCache | None,
        request: Request,
        body: Json,
        provider: Provider,
    ) -> None:
        self.request, self.body, self.provider = request, body, provider
        self.model = provider.model(request.path, body)
        is_ours = cache is not None or (scope is not None and scope.attributed)
        self.may_add_usage = is_ours and provider.lacks_usage(body)
        self.hides_usage, self.held = False, b""
        self.kept: Entry | None = None
        self.scope, self._cache = scope, None if body.get("conversation") else cache
        self._reply, self._chunks, self._unread = ModelReply(), list[bytes](), list[bytes]()
        self._status, self._content_type = 0, ""
        self._cutter: EventCutter | None = None
        self._done = self._unreadable = self._was_sent = False
        self._results: list[Message] = []  # of the tools that the provider ran
        messages = provider.prompt(body)
        prompt = _plain_text(messages)
        if scope is not None and scope.requested is not None:
            scope.requested.read_prompt(messages)
        digest = None if self._cache is None else request.digest(body)
        self._span, self._notes = begin_call(scope, "llm", self.model, CLIENT)
        self._span.input, self._notes["endpoint"] = prompt, f"{request.scheme}://{request.host}"
        if request.port == OLLAMA_PORT:
            self._notes["provider"] = "ollama"
        if self._cache is not None and digest is not None:
            self._key = self._take_key(digest)
            is_redone = scope and scope.admission and scope.trial.id in scope.admission.redone
            self.kept = None if is_redone else self._cache.get(self._key)
            self._span.replayed = self.kept is not None

    def _take_key(self, digest: str) -> Key:
        """Identical requests in one trial are separate samples, so each gets a reply of its own."""
        scope = self.scope
        if scope is None or not scope.attributed:
            return Key(digest, 0, 0)
        with _numbering:
            taken = {
                span.attributes["cache_repeat"]
                for span in (*scope.trial.spans, *scope.spans)
                if span.attributes and span.attributes.get("cache_key") == digest and span.status != "error"
            }
            repeat = min(set(range(len(taken) + 1)) - taken)
            self._notes.update(cache_repeat=repeat, cache_key=digest)
        return Key(digest, scope.trial.attempt, repeat)

    def sent(self) -> None:
        """Note that the request is leaving. The time for which it was held back is not the model's."""
        if self._notes.pop(UNSENT, False) or self._was_sent:
            self._span.start = time.perf_counter_ns()
        self._was_sent = True

    def held_back(self) -> None:
        """Note that the provider does not have the request, so that it costs nothing if it ends now."""
        self._notes[UNSENT] = True

    def replay(self, kept: Entry) -> bytes:
        """Record the cache's reply, and return the body that the caller is to get."""
        self.hides_usage = self.may_add_usage
        self.answered(200, kept.content_type)
        return self.feed(kept.body) + self.rest()

    def answered(self, status: int, content_type: str) -> None:
        """Take the reply's status and type."""
        self._status, self._content_type = status, content_type if self.provider.reads_replies else ""
        if status < 300 and "event-stream" in self._content_type:
            self._cutter = EventCutter()

    def feed(self, chunk: bytes) -> bytes:
        """Take the next bytes of the body, and return those that the caller is to get."""
        if not self._done and (self._cutter is None or self._cache is not None):
            self._chunks.append(chunk)
        if self._cutter is None:
            return chunk
        reply, events = self._reply, self._cutter.cut(chunk)
        if reply.id and not reply.stop and events == [chunk] and self.provider.is_piece(chunk):
            self._unread += events  # read together, they take a third as long as between the SDK's own steps
            if len(self._unread) >= _MOST_UNREAD:
                self._catch_up()
            return chunk
        had_stopped, passed = reply.stop, [*filter(self._event, events)]
        if reply.ended or reply.error:  # a caller may stop here, and never close the stream
            self.finish(whole=True)
        if not self.hides_usage:
            return chunk
        ready, self.held = self.held + b"".join(passed), b""
        # A caller may also stop at the finish reason, so that event waits for the tokens that follow it.
        if reply.stop and not self._done and not (had_stopped and passed):
            ready, self.held = b"", ready
        return ready

    def rest(self) -> bytes:
        """Note that the body has ended, and return the bytes that were held back."""
        passed = [event for event in self._cutter.rest() if self._event(event)] if self._cutter else []
        self.finish(whole=True)
        return self.held + b"".join(passed) if self.hides_usage else b""

    def _event(self, event: bytes) -> bool:
        """Read one event, and return whether the caller would have got it without tracing."""
        self._catch_up()
        data = data_of(event)
        if data == b"[DONE]":
            self._reply.ended = True
        elif data and (parsed := self._read(data)) is not None:
            self._notes["response_id"] = self._reply.id
            return bool(parsed.get("choices") or not parsed.get("usage") or parsed.get("error"))
        return True

    def _catch_up(self) -> None:
        unread, self._unread = self._unread, []
        if unread:
            self._read(b"[%b]" % b",".join(filter(None, map(data_of, unread))))

    def _read(self, data: bytes) -> Json | None:
        try:
            parsed = parse(data)
            for event in parsed if type(parsed) is list else [parsed]:  # Gemini may stream a list
                if event.get("type") == "error" or event.get("error"):
                    self._reply.error = event.get("error") or event
                self.provider.read(self._reply, event)
        except Exception as error:
            self._unreadable = True
            warn_once(_UNREADABLE, error)
            return None
        return parsed if type(parsed) is dict else {}

    def finish(self, error: BaseException | None = None, whole: bool = False) -> None:
        """End the span, once. `whole` says that the body was read to its end."""
        if self._done:
            return
        self._done = True
        span = self._span
        span.end = time.perf_counter_ns()
        try:
            self._conclude(error, whole)
        except Exception as problem:
            self._unreadable = True
            warn_once(_UNREADABLE, problem)
        if self._unreadable:
            self._notes.update(unreadable=True, incomplete=True)
        self._chunks = []
        if error is not None:
            span.error_type, span.error_message = span.error_type or type(error).__name__, error_line(error)
        if span.error_message:
            span.error_message = shorten(
                self.request.without_credentials(span.error_message, self.body), 1000
            )
        if self.scope is not None:
            self.scope.close(span)
            if self._results and self.scope.requested is not None:
                self.scope.requested.take_results(self._results)

    def _conclude(self, error: BaseException | None, whole: bool) -> None:
        self._catch_up()
        span, reply, body = self._span, self._reply, b"".join(self._chunks)
        if self._status >= 300:
            text = body.decode(errors="replace")
            span.error_type = cause_of_reply(self._status, text)
            span.error_message = f"HTTP {self._status}: {text[:20_000]}"
            return
        if self._cutter is None and self.provider.reads_replies and (whole or body):
            reply.ended = self._read(body) is not None
            self._unreadable &= error is None  # the caller could not read half a body either
        self._results = [message for message in reply.write(span) if message.role == "tool"]
        self._unreadable |= reply.pending or (whole and self.provider.reads_replies and reply.is_blank)
        has_stopped = reply.stop is not None and (whole or bool(reply.usage))
        complete = not reply.pending and (reply.ended or has_stopped)
        if reply.error:
            span.error_message = quote(reply.error, 20_000)
            named = [reply.error.get(key) for key in ("code", "type")] if type(reply.error) is dict else []
            span.error_type = cause_named(str(named)) or "server_error"
        elif error is not None:
            cause = cause_of(error)
            span.error_type = "broken_stream" if cause == "connection" and self._cutter else cause
        elif whole and not complete and self._cutter is not None:
            span.error_type, span.error_message = "broken_stream", "The stream ended before the reply did."
        if not complete and (span.output or not (reply.error or self._cost_nothing(error))):
            self._notes["incomplete"] = True
        if self.kept is not None:
            self._restore_time(self.kept)
        elif self._cache is not None and complete and whole and not (span.error_type or self._unreadable):
            self._keep(self._cache, body)

    def _cost_nothing(self, error: BaseException | None) -> bool:
        """Whether the request never reached the provider, or was refused by it."""
        if self._notes.pop(UNSENT, False):
            return True
        names = " ".join(kind.__name__ for kind in type(error).__mro__)
        return error is not None and (status_of(error) is not None or bool(_NOT_SENT.search(names)))

    def _restore_time(self, kept: Entry) -> None:
        span = self._span
        if span.role == "agent":
            self._notes["saved_ms"] = max(0.0, kept.waited_ms - (span.duration_ms or 0.0))
        span.end = (span.start or 0) + round(kept.duration_ms * 1e6)

    def _keep(self, cache: ReplyCache, body: bytes) -> None:
        text = f"{body.decode(errors='replace')} {self._span.output}"
        if mask(text) == text and not any(key in text for key in self.request.credentials(self.body)):
            entry = Entry(self._content_type, body, self._span.duration_ms or 0.0, self._waited_ms())
            cache.put(self._key, entry)

    def _waited_ms(self) -> float:
        """Return the part of this call's time that parallel calls which ended earlier do not cover."""
        start, end = self._span.start or 0, self._span.end or 0
        others = sorted(
            (span.start or 0, span.end)
            for span in (self.scope.spans if self.scope else ())
            if span.end is not None and start < span.end < end and not span.replayed
            if span.attributes and "cache_key" in span.attributes and not span.error_type
        )
        alone, reached = 0, start
        for began, ended in others:
            alone += max(0, began - reached)
            reached = max(reached, ended)
        return (alone + end - reached) / 1e6
