"""What a test scripts for the HTTP services, and what it reads back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from emulator.web import Request, Response, json_response


@dataclass
class Fault:
    """Trouble for the requests that have `method` (None: any) and `pattern` in their path."""

    method: str | None
    pattern: str
    when: Callable[[Request], bool] | None = None
    """A further condition."""
    skip: int = 0
    """Let this many matching requests pass first."""
    times: int | None = 1
    """None: every time."""
    delay: float = 0
    hang: bool = False
    """Wait until the client leaves, or until this is set to False and the request goes on."""
    status: int | None = None
    """Answer with this, `headers` and `body` (bytes, or a value for JSON), and do no work."""
    headers: dict[str, str] = field(default_factory=dict)
    body: object = b""
    drop: bool = False
    """Close the connection, and do no work."""
    lose_answer: bool = False
    """Do the work, then close the connection, or answer with `status` if that is set."""
    cut: bool = False
    """Close the connection halfway through the answer's body."""
    hits: int = 0

    def claims(self, request: Request) -> bool:
        is_spent = self.times is not None and self.hits >= self.times
        if is_spent or not request.matches(self.method, self.pattern):
            return False
        if self.when and not self.when(request):
            return False
        if self.skip:
            self.skip -= 1
            return False
        self.hits += 1
        return True

    def response(self) -> Response | None:
        if self.status is None:
            return None
        if isinstance(self.body, bytes):
            return Response(self.status, dict(self.headers), self.body)
        return json_response(self.body, self.status, self.headers)


class Traffic:
    def __init__(self) -> None:
        self.latency = 0.0
        self.is_recorded = True
        """A benchmark turns this off, since each request is kept with its body."""
        self.faults: list[Fault] = []
        self.requests: list[Request] = []
        self.connections = 0
        self.crashes: list[Exception] = []

    def reset(self) -> None:
        for fault in self.faults:
            fault.hang = False
        self.latency = 0
        self.is_recorded = True
        self.connections = 0
        self.faults.clear()
        self.requests.clear()
        self.crashes.clear()

    def admit(self, request: Request) -> Fault | None:
        """Record a request, and return the fault that it meets."""
        if self.is_recorded:
            self.requests.append(request)
        return next((fault for fault in self.faults if fault.claims(request)), None)
