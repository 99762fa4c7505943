"""Who is signed in.

A browser sends a loopback cookie to every port, so any local server could collect it. Each session therefore lives
under a random path of its own, and its cookie is sent there only. For the same reason no cookie may lead from `/` to
that path. The browser's cache does, which is kept apart for each port: signing in ends with a ticket that is good for
one redirect from `/`, and the browser reuses that redirect for as long as it holds the spent ticket.
"""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from reharness_policies.access import Caller

COOKIE = "reharness_review"
TICKET = "reharness_ticket"
SESSION_SECONDS = 12 * 3600
MAX_SESSIONS = 1000

Authenticate = Callable[[str], Caller | None]


@dataclass
class Session:
    """One approver's sign-in to the review page."""

    caller: Callable[[], Caller | None]  # asked on every request, so that revoking a credential ends the session
    path: str = field(default_factory=lambda: secrets.token_urlsafe(12))
    cookie: str = field(default_factory=secrets.token_urlsafe)
    csrf: str = field(default_factory=secrets.token_urlsafe)
    ends: float = field(default_factory=lambda: time.time() + SESSION_SECONDS)
    notice: str = ""  # shown once, on the next page
    destination: str = ""  # the page that was asked for before signing in

    @property
    def root(self) -> str:
        return f"/s/{self.path}"


class Sessions:
    """Signs approvers in, and finds their sessions again. They last only as long as this process."""

    def __init__(self, authenticate: Authenticate, operator: Caller, link_key: str | None) -> None:
        self._authenticate = authenticate
        self._operator = operator
        self._link_keys = [link_key] if link_key else []
        self._open: dict[str, Session] = {}
        self._tickets: dict[str, Session] = {}

    def follow_link(self, key: str) -> Session | None:
        if self._link_keys and matches(key, self._link_keys[0]):
            self._link_keys.clear()
            return self._keep(Session(lambda: self._operator))
        return None

    def sign_in(self, credential: str) -> Session | None:
        caller = self._authenticate(credential)
        return self._keep(Session(lambda: self._authenticate(credential))) if caller and caller.operator else None

    def find(self, path: str, cookie: str) -> Session | None:
        session = self._open.get(path)
        return session if session and matches(cookie, session.cookie) and time.time() < session.ends else None

    def issue_ticket(self, session: Session) -> str:
        ticket = secrets.token_urlsafe()
        self._tickets[ticket] = session
        if len(self._tickets) > MAX_SESSIONS:
            del self._tickets[next(iter(self._tickets))]
        return ticket

    def spend_ticket(self, ticket: str) -> Session | None:
        return self._tickets.pop(ticket, None)

    def sign_out(self, session: Session) -> None:
        self._open.pop(session.path, None)

    def _keep(self, session: Session) -> Session:
        if len(self._open) >= MAX_SESSIONS:
            del self._open[next(iter(self._open))]
        self._open[session.path] = session
        return session


def matches(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())
