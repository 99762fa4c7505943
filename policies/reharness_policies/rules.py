"""What an operator declares about a harness, and what the edit policy answers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from pydantic import JsonValue

# A revision's files, by POSIX path relative to the harness folder.
Tree = Mapping[str, bytes]

UPGRADE_HOLD = "upgrade:hold"  # the release that ends `Rules.hold_suggestions`


@dataclass(frozen=True)
class Denial:
    """How a guard says no: by raising the exception `raises` ("module:Class" or a builtin), else by `value`."""

    raises: str | None = None
    value: JsonValue = None


@dataclass(frozen=True)
class Guard:
    """A confirmation or permission check, named "module:function" or "module:Class.method"."""

    call: str
    denial: Denial | None  # None when neither its code nor the manifest tells


@dataclass(frozen=True)
class Effect:
    """A function that changes the world, and the guards that must each grant before every call of it."""

    call: str
    guards: tuple[str, ...] = ()
    returns: JsonValue = None  # what the intercepted call gives back


@dataclass(frozen=True)
class Rules:
    """What the manifest says about protection."""

    entrypoint: str  # "module:function", or the path of a script
    paths: tuple[str, ...] = ()
    symbols: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()  # "config.yaml:agent.mode"
    passages: tuple[str, ...] = ()
    effects: tuple[Effect, ...] = ()
    denials: Mapping[str, Denial] = field(default_factory=dict)
    released: tuple[str, ...] = ()  # detections that the operator says are wrong
    reserved: Mapping[str, str] = field(default_factory=dict)  # path outside the tree -> what it is, such as "cases"
    services: tuple[str, ...] = ()  # an effect named "service:call" is intercepted on the wire, not in the tree
    hold_suggestions: bool = False  # registered under the earlier policy, which protected more

    @property
    def has_upgrade_hold(self) -> bool:
        """Tell whether all but plain changes are held, and what is detected by name alone is intercepted."""
        return self.hold_suggestions and UPGRADE_HOLD not in self.released


@dataclass(frozen=True)
class Violation:
    """One point against a revision. It is `rejected` when it provably touches protected code, else `needs_review`."""

    rule: str
    path: str
    line: int  # 0 when the whole file is meant
    message: str
    status: Literal["rejected", "needs_review"] = "rejected"


Status = Literal["accepted", "needs_review", "rejected"]


def status_of(violations: Iterable[Violation]) -> Status:
    """Return the gravest status among the violations, or `accepted` if there are none."""
    found = {violation.status for violation in violations}
    return "rejected" if "rejected" in found else "needs_review" if found else "accepted"
