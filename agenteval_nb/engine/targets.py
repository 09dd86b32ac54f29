"""Live targets: a Python function or an HTTP endpoint that answers with an output and a trace."""

import asyncio
import codecs
import contextlib
import importlib
import importlib.util
import json
import operator
import re
import sys
import types
import urllib.request
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from pydantic import Field, ValidationError, field_validator
lazy import aiohttp
lazy from yarl import URL

from .._util.async_calls import is_async, parameters_of, run_now
from .._util.errors import AgentFailure, InputError, error_line
from .._util.network import is_loopback
from .._util.secrets import PLACEHOLDER, mask
from .._util.validation import Validated, explain_invalid
from .._util.values import detach, digest, jsonable, quote
from ..frameworks.answers import answer_of
from ..model.caseset import CaseSet
from ..model.suite import EvalTrace
from ..scorers.builtin.matching import is_blank
from ..tracing.http.capture import uncaptured
from .agent_call import AgentCall, Reply
from .agents import Agent
from .conversation import is_conversation, question_of
from .run_state import RunState

TraceAdapter = Callable[[Any], Any]
MAX_REPLY_BYTES = 32 * 2**20
_SECRET_HEADER = re.compile(r"(?i)auth|key|token|secret|cookie|password|signature")
# A query also holds ordinary settings, such as `keyword` and `max_tokens`.
_CREDENTIAL = re.compile(r"(?i)(?:auth|authorization|key|token|secret|cookie|password|sig|signature)$")


def import_object(path: str) -> Any:
    """Return what `module:name` or `file.py:name` names. The name may be dotted."""
    where, _, name = path.rpartition(":")
    if not where or not name:
        raise InputError(f"{path!r} is not of the form module:function or file.py:function.")
    try:
        module = _import_file(Path(where)) if where.endswith(".py") else importlib.import_module(where)
        return operator.attrgetter(name)(module)
    except (Exception, SystemExit) as error:
        raise InputError(f"{path} cannot be loaded: {error_line(error)}") from error


def _import_file(path: Path) -> types.ModuleType:
    name = f"_agenteval_file_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _reply(payload: object, adapter: TraceAdapter | None) -> Reply:
    """Read `{"output": ..., "trace": ...}`, or a bare text."""
    if isinstance(payload, str):
        return Reply(payload, None)
    if not isinstance(payload, Mapping) or "output" not in payload:
        raise AgentFailure(f'the reply has no "output": {quote(payload)}', failure_type="bad_reply")
    if payload.get("error") and is_blank(payload["output"]):
        raise AgentFailure(f"the reply has an error in place of an output: {quote(payload['error'], 300)}")
    raw = payload.get("trace")
    try:
        trace = None if raw is None else EvalTrace.model_validate(adapter(raw) if adapter else raw)
    except ValidationError as error:
        message = f"the reply's trace cannot be read (trace_adapter= converts one): {explain_invalid(error)}"
        raise AgentFailure(message, failure_type="bad_reply") from None
    return Reply(payload["output"], trace)


def _refuse_conversations(cases: CaseSet) -> None:
    for row in range(len(cases)):
        if is_conversation(cases, row):
            raise InputError(
                f"Case {cases.ids[row]} is a conversation, but a target is asked one question. "
                "Pass a function with a parameter named messages as the agent."
            )


class PythonTarget(Validated):
    """A function, sync or async, that is called as `function(case.input, case=case)`.

    It returns text, or `{"output": text, "trace": {...}}`. The `case` parameter is optional.

    Attributes:
        callable_path: `module:function`, `file.py:function`, or the function itself.
        timeout_seconds: For each call. None for no limit.
    """

    callable_path: str | Callable[..., Any]
    timeout_seconds: float | None = Field(default=30.0, gt=0)

    def __init__(self, callable_path: str | Callable[..., Any], **fields: Any) -> None:
        super().__init__(**{"callable_path": callable_path, **fields})

    def agent(self, adapter: TraceAdapter | None, cases: CaseSet) -> Agent:
        """Load the function, and return it as the engine calls it."""
        _refuse_conversations(cases)
        path = self.callable_path
        function = import_object(path) if isinstance(path, str) else path
        if not callable(function):
            raise InputError(f"{path} is not a function.")
        takes_case = any(p.name == "case" or p.kind is p.VAR_KEYWORD for p in parameters_of(function))

        async def answer(call: AgentCall) -> Reply:
            trial = call.trial
            payload = (
                function(detach(trial.input), case=trial.case) if takes_case else function(question_of(trial))
            )
            payload = await call.wait(payload)
            answer = answer_of(payload, trial.expected)
            return _reply(payload, adapter) if answer is payload else Reply(answer, None)

        return Agent(
            lambda call: answer(call) if call.on_loop else run_now(answer(call)), is_async(function), function
        )


class HTTPTarget(Validated):
    """An endpoint that is sent `{"input": ..., "case_id": ...}` and replies `{"output": ..., "trace": ...}`.

    A case's `choices` are sent too. Redirects are followed only within the same origin, and a reply may be
    up to 32 MiB. `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY` apply, except to loopback.

    Attributes:
        headers: Sent with each request, and never shown or stored.
        timeout_seconds: For the whole exchange, from connecting to the last byte. None for no limit.
    """

    url: str = Field(repr=False)
    method: str = Field(default="POST", pattern=r"^[A-Za-z]+$")
    headers: dict[str, str] = Field(default_factory=dict, repr=False, exclude=True)
    timeout_seconds: float | None = Field(default=30.0, gt=0)

    def __init__(self, url: str, **fields: Any) -> None:
        super().__init__(**{"url": url, **fields})

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: str) -> str:
        if urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname:
            raise ValueError("must begin with http:// or https:// and name a host")
        return url

    @field_validator("headers")
    @classmethod
    def _one_line_each(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if re.search(r"[\r\n\0]", name + value):
                raise ValueError(f"the header {name!r} has a line break in it")
        return headers

    @property
    def address(self) -> str:
        """The URL without its credentials and query, as it is shown and stored."""
        parts = urlsplit(self.url)
        return mask(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}")

    @property
    def query_digest(self) -> str | None:
        """A digest of the URL's query without its credentials, which is part of the run's version."""
        kept = [pair for pair in parse_qsl(urlsplit(self.url).query) if not _CREDENTIAL.search(pair[0])]
        return digest(sorted(kept)) if kept else None

    def __repr_args__(self) -> list[tuple[str | None, object]]:
        return [("url", self.address), *super().__repr_args__()]

    def agent(self, adapter: TraceAdapter | None, cases: CaseSet) -> Agent:
        """Return the endpoint as the engine calls it, with connections that last for one run."""
        _refuse_conversations(cases)
        client = _Client(self, adapter)
        return Agent(client.call, True, f"{self.method.upper()} {self.address}", client.close)


class HTTPStatusError(AgentFailure):
    """A target answered with a status that is not a success."""

    def __init__(self, status: int, detail: str, retry_after: str | None) -> None:
        super().__init__(
            f"HTTP {status} {detail}", failure_type="rate_limit" if status == 429 else "http_error"
        )
        self.status, self.retry_after = status, retry_after


class _Client:
    def __init__(self, target: HTTPTarget, adapter: TraceAdapter | None) -> None:
        self._aiohttp, self._target, self._adapter = aiohttp, target, adapter
        self._sessions: dict[tuple[RunState, asyncio.AbstractEventLoop], aiohttp.ClientSession] = {}
        self._headers = {
            "Content-Type": "application/json",
            **{k.title(): v for k, v in target.headers.items()},
        }
        parts = urlsplit(target.url)
        sent = [*parse_qsl(parts.query), ("password", parts.password or "")]
        sent += [(name, value) for name, _, value in (pair.partition("=") for pair in parts.query.split("&"))]
        self._proxy = _proxy_for(target.url)
        proxy_password = urlsplit(self._proxy or "").password or ""
        self._in_errors = _words([*target.headers.values(), *(value for _, value in sent), proxy_password])
        credentials = [value for name, value in target.headers.items() if _SECRET_HEADER.search(name)]
        self._in_answers = _words(credentials + [value for name, value in sent if _CREDENTIAL.search(name)])

    def _session(self, state: RunState) -> aiohttp.ClientSession:
        owner, library = (state, asyncio.get_running_loop()), self._aiohttp
        if owner not in self._sessions:
            self._sessions[owner] = library.ClientSession(
                connector=library.TCPConnector(limit=0),
                timeout=library.ClientTimeout(total=None),
                cookie_jar=library.DummyCookieJar(),
            )
        return self._sessions[owner]

    async def close(self, state: RunState) -> None:
        session = self._sessions.pop((state, asyncio.get_running_loop()), None)
        if session is not None:
            await session.close()

    async def call(self, call: AgentCall) -> Reply:
        trial = call.trial
        sent = {"input": jsonable(trial.input), "case_id": trial.case_id}
        if choices := trial.cases.get("choices", trial.row):
            sent["choices"] = choices
        body = json.dumps(sent).encode()
        try:
            with uncaptured():  # its address may look like a provider's
                text = await self._exchange(self._session(call.state), self._target.url, body)
        except self._aiohttp.ClientError as error:
            # The error's own text can hold the request's URL and headers.
            cause = getattr(error, "message", None) or getattr(error, "os_error", None) or error
            message = self._scrub(f"{type(error).__name__} from {self._target.address}: {cause}")
            raise ConnectionError(message) from None
        try:
            payload = json.loads(text)
        except (ValueError, RecursionError) as error:
            message = f"the reply is not JSON ({error}): {quote(self._scrub(text))}"
            raise AgentFailure(message, failure_type="bad_reply") from None
        echoed = [word for word in self._in_answers if word in text]
        return _reply(_without(payload, echoed) if echoed else payload, self._adapter)

    async def _exchange(
        self, session: aiohttp.ClientSession, url: str | URL, body: bytes, redirects: int = 5
    ) -> str:
        # The headers are the request's and not the session's, whose own would also go to a proxy.
        async with session.request(
            self._target.method,
            url,
            data=body,
            headers=self._headers,
            proxy=self._proxy,
            allow_redirects=False,
        ) as reply:
            content = bytearray()
            async for chunk in reply.content.iter_any():
                content += chunk
                if len(content) > MAX_REPLY_BYTES:
                    raise AgentFailure(
                        f"the reply is over {MAX_REPLY_BYTES >> 20} MiB", failure_type="bad_reply"
                    )
        encoding = _encoding(content, reply.charset)
        try:
            text = content.decode(encoding, "strict" if reply.status < 300 else "replace").removeprefix(
                "\ufeff"
            )
        except UnicodeError:
            message = f"the reply is not {encoding} text. Its Content-Type has to name its charset"
            raise AgentFailure(message, failure_type="bad_reply") from None
        if reply.status < 300:
            return text
        detail = f"{reply.reason}: {quote(self._scrub(text), 300)}"
        if "Location" in reply.headers and reply.status < 400:
            moved = reply.url.join(type(reply.url)(reply.headers["Location"]))
            if redirects and reply.status in (307, 308) and moved.origin() == reply.url.origin():
                return await self._exchange(session, moved, body, redirects - 1)
            detail = f"redirect to {moved.origin()}{moved.path} was not followed"
        raise HTTPStatusError(reply.status, detail, reply.headers.get("Retry-After"))

    def _scrub(self, text: str) -> str:
        return _without(text, self._in_errors)


def _proxy_for(url: str) -> str | None:
    """Return the proxy that the environment names for a URL. aiohttp's `trust_env` also sends `.netrc`."""
    parts, proxies = urlsplit(url), urllib.request.getproxies()
    proxy, host = proxies.get(parts.scheme) or proxies.get("all"), parts.hostname or ""
    is_local = is_loopback(host) or host.endswith(".localhost")
    if not proxy or is_local or urllib.request.proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if (scheme := urlsplit(proxy).scheme) not in ("http", "https"):
        raise InputError(
            f"HTTPTarget cannot use a {scheme} proxy. Name an HTTP one, or add {host} to NO_PROXY."
        )
    return proxy


def _encoding(content: bytearray, declared: str | None) -> str:
    """Return the charset that a reply declares, or else the form of Unicode that its JSON is in."""
    with contextlib.suppress(LookupError, ValueError):
        if declared:
            "{}".encode(declared)  # raises for a codec that is not of text
            return codecs.lookup(declared).name
    return json.detect_encoding(bytes(content[:4]))


def _words(values: Iterable[str]) -> list[str]:
    """Return header values, and the tokens at their ends, longest first."""
    words = {word for value in values for word in (value, value.rpartition(" ")[2]) if len(word) >= 6}
    return sorted(words, key=len, reverse=True)


def _without(value: Any, words: list[str]) -> Any:
    """Return a JSON value without the header values that a server has echoed in it."""
    if isinstance(value, dict):
        return {key: _without(item, words) for key, item in value.items()}
    if isinstance(value, list):
        return [_without(item, words) for item in value]
    for word in words if isinstance(value, str) else ():
        value = value.replace(word, PLACEHOLDER)
    return value


LiveTarget = PythonTarget | HTTPTarget
