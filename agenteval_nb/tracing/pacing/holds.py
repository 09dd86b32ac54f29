"""How long a trial's requests have been held."""

import threading


class Holds:
    """The time for which at least one request of a trial was waiting for a provider's limit.

    Attributes:
        waiting: How many of its requests are held now.
        hit_limit: Whether the limit reached the caller: as a refusal, or by using up its own deadline.
        given_back: The sizes of the requests whose refusals were passed on. An SDK's retry is not held.
    """

    def __init__(self) -> None:
        self.waiting = 0
        self.hit_limit = False
        self.given_back: set[int] = set()
        self._seconds = self._since = self._until = 0.0
        self._lock = threading.Lock()

    def begin(self, since: float) -> None:
        """Hold one more request, from a moment that may be past."""
        with self._lock:
            if not self.waiting:
                self._since = max(since, self._until)
            self.waiting += 1

    def end(self, now: float) -> None:
        """Let one go."""
        with self._lock:
            self.waiting -= 1
            if not self.waiting:
                self._seconds += now - self._since
                self._until = now

    def seconds(self, now: float) -> float:
        """Return the time held so far. Holds that overlap count once."""
        with self._lock:
            return self._seconds + (now - self._since if self.waiting else 0.0)
