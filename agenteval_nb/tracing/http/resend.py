"""Sends a model request at the provider's pace, and again if the provider refuses it."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from time import perf_counter
from typing import Protocol

from ..._util.secrets import mask
from ..admission import PACE_LOCK, Admission
from ..pacing.pace import PacedRequest, rank_of
from ..pacing.replies import MAY_STOP_A_RUN, REFUSALS, Refusal, quotas_in, refusal_in
from ..scope import ACTING, Scope, TrialEnded

_LONGEST_SLEEP = 0.25
_PATIENCE_WHEN_STOPPING = 5.0
_WAITING_FOR = {False: "the provider's rate limit", True: "the provider, which is unavailable"}
_NEVER_WORKED = {
    "bad_key": "it does not accept the key",
    "unknown_model": "it does not know the model or the URL",
}


class Transport[Response](Protocol):
    """One request in the hands of an HTTP library. A sync client's coroutines block, and never suspend."""

    async def send(self) -> Response:
        """Send the request, perhaps not for the first time, and return when the headers have come."""

    def status(self, response: Response) -> int:
        """Return the status code."""

    def headers(self, response: Response) -> Mapping[str, str]:
        """Return the headers, in a mapping that ignores case."""

    async def error_body(self, response: Response) -> bytes:
        """Return the decoded body of an error, which the caller must still be able to read afterwards."""

    async def close(self, response: Response) -> None:
        """Release a response that the caller will never see."""

    async def sleep(self, seconds: float) -> None:
        """Wait for a moment."""


@dataclass(slots=True, kw_only=True)
class ModelRequest:
    """What pacing needs to know of a request to a model.

    Attributes:
        endpoint: The URL's scheme, host, port and path, without user info or query.
        size: The body's length in bytes.
        hosted_tools: Whether the provider may run tools itself: its own, or an MCP server's.
        note_echoed: Given the text of an error, which may quote the request's credentials.
        in_flight: Whether the provider has the request now. One that ends while it is held costs nothing.
    """

    scope: Scope
    endpoint: str
    model: str | None
    size: int
    hosted_tools: bool = False
    note_echoed: Callable[[str], None]
    in_flight: bool = False


async def send_paced[Response](request: ModelRequest, transport: Transport[Response]) -> Response:
    """Return the response that the SDK is to see.

    Raises:
        TrialEnded: If the trial is given up while its request is held, as when the run has to stop.
    """
    admission = request.scope.admission
    if admission is None:
        request.in_flight = True
        return await transport.send()
    paced = _Paced if request.scope.attributed else _PacedOutsideTrials
    return await paced(request, transport, admission).response()


class _Paced[Response]:
    def __init__(self, request: ModelRequest, transport: Transport[Response], admission: Admission) -> None:
        self._request, self._transport, self._admission = request, transport, admission
        self._scope = scope = request.scope
        self._pace = admission.pace_of((request.endpoint, request.model))
        self._holds = admission.holds_of(scope)
        acting = ACTING.get()
        self._role = acting[1] if acting is not None and acting[0] is scope else scope.role
        replies = sum(
            s.kind == "llm" and s.status != "running" for s in (*scope.trial.spans, *scope.spans[-50:])
        )
        self._paced = PacedRequest(request.size, rank_of(replies, admission.all_started), admission.rate_cap)
        self._is_held = False

    async def response(self) -> Response:
        transport, request = self._transport, self._request
        try:
            while True:
                await self._wait_for_turn()
                sent_at, request.in_flight = perf_counter(), True
                response = await transport.send()
                if not await self._is_to_be_held(response):
                    return response
                request.in_flight = False
                self._hold(sent_at)
                await transport.close(response)
        except asyncio.CancelledError:
            self._holds.hit_limit |= self._paced.queued or self._is_held
            raise
        finally:
            self._release()
            if self._paced.place is not None:
                with PACE_LOCK:
                    self._pace.leave(self._paced)

    def _hold(self, since: float) -> None:
        if not self._is_held:
            self._is_held = True
            self._holds.begin(since)

    def _release(self) -> None:
        if self._is_held:
            self._is_held = False
            self._holds.end(perf_counter())

    async def _wait_for_turn(self) -> None:
        admission, pace = self._admission, self._pace
        while self._may_wait():
            with PACE_LOCK:
                now = perf_counter()
                delay = pace.delay(self._paced, now)
            if not delay:
                return self._release()
            self._hold(now)
            is_own_cap = admission.rate_cap is not None and pace.last_refusal is None
            admission.held_for = "rate_limit=" if is_own_cap else _WAITING_FOR[pace.is_down]
            self._check_patience(now)
            await self._transport.sleep(min(delay, _LONGEST_SLEEP))
        return await self._stop_waiting()

    def _may_wait(self) -> bool:
        return not (self._scope.given_up or self._admission.cancelled)

    async def _stop_waiting(self) -> None:
        self._hold(perf_counter())
        for _ in range(100):  # until the watchdog takes the trial, so that this is not recorded as a crash
            if self._scope.given_up:
                break
            await self._transport.sleep(0.02)
        raise TrialEnded("The trial was given up while its request waited for the provider.")

    def _check_patience(self, now: float) -> None:
        pace, admission = self._pace, self._admission
        since = pace.unanswered_since
        if since is None or pace.last_refusal is None or not admission.patience:
            return
        waited = now - max(since, admission.began)
        if waited > admission.patience:
            self._halt(f"no request succeeded for {admission.patience:g} s (patience)", pace.last_refusal)
        elif admission.stopping and waited > _PATIENCE_WHEN_STOPPING:
            self._halt("it was refusing requests", pace.last_refusal)

    def _halt(self, why: str, refusal: Refusal) -> None:
        model = f" {self._request.model[:100]}" if self._request.model else ""
        self._admission.halt(
            f"the provider of the model{mask(model)} cannot be used: {why}. {refusal.message}"
        )

    async def _is_to_be_held(self, response: Response) -> bool:
        """Tell the pace what came back, and return whether it is kept from the SDK."""
        transport, admission, size = self._transport, self._admission, self._request.size
        status, headers = transport.status(response), transport.headers(response)
        if status < 400:
            admission.answered_roles.add(self._role)
            quotas = quotas_in(headers) if admission.patience else ()
            with PACE_LOCK:
                self._pace.answered(self._paced, perf_counter(), quotas)
            return False
        refusal = None
        if admission.patience and status in REFUSALS + MAY_STOP_A_RUN and size not in self._holds.given_back:
            refusal = refusal_in(status, headers, await self._error_body(response))
        if refusal is not None and (why := self._why_hopeless(refusal)):
            self._halt(why, refusal)
            return True
        if status not in REFUSALS:
            return False
        if refusal is not None and refusal.cause != "too_large":
            with PACE_LOCK:
                again = self._pace.refused(self._paced, perf_counter(), refusal, quotas_in(headers))
            # After a 502 the provider may have run its own tools already.
            if again and not (status == 502 and self._request.hosted_tools):
                return True
        self._holds.hit_limit = True
        self._holds.given_back.add(size)
        return False

    async def _error_body(self, response: Response) -> bytes:
        body = await self._transport.error_body(response)
        self._request.note_echoed(body.decode(errors="replace"))
        return body

    def _why_hopeless(self, refusal: Refusal) -> str | None:
        if refusal.cause == "quota":
            return "its quota or credit is spent"
        if refusal.cause in _NEVER_WORKED and self._role not in self._admission.answered_roles:
            return _NEVER_WORKED[refusal.cause]
        if refusal.cause in ("rate_limit", "overloaded") and refusal.retry_after > self._admission.patience:
            return f"it asks for a wait of {refusal.retry_after:,.0f} s, which is longer than patience"
        return None


class _PacedOutsideTrials[Response](_Paced[Response]):
    """A request that may be no part of the run. Where waiting cannot help, its caller gets what comes."""

    def __init__(self, request: ModelRequest, transport: Transport[Response], admission: Admission) -> None:
        super().__init__(request, transport, admission)
        self._role, self._is_hopeless = "unattributed", False
        self._holds.given_back.clear()  # they are of other callers' requests

    def _may_wait(self) -> bool:
        return not self._is_hopeless and self._scope.admission is not None and super()._may_wait()

    async def _stop_waiting(self) -> None:
        self._is_hopeless = True
        self._release()

    def _halt(self, why: str, refusal: Refusal) -> None:
        self._is_hopeless = True

    async def _is_to_be_held(self, response: Response) -> bool:
        if self._is_hopeless and self._transport.status(response) < 400:
            with PACE_LOCK:
                self._pace.unanswered_since = None
        return not self._is_hopeless and await super()._is_to_be_held(response) and not self._is_hopeless
