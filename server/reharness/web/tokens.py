"""Credentials. Only a hash is stored, and a client's token and an approver's never stand in for each other."""

import hashlib
import re
import secrets
import time
from collections.abc import Sequence
from typing import Literal

from reharness.app import App
from reharness.errors import ReharnessError
from reharness.harnesses.registry import stored_harness
from reharness_policies.access import SCOPES, Caller
from reharness_store import audit
from reharness_store.tokens import TokenRow, all_tokens

OUR_NAMES = ("owner", "reharness", "baseline", "training")


def create_token(
    app: App,
    name: str,
    *,
    harnesses: Sequence[str] | None,
    scopes: Sequence[str] = ("read",),
    approver: bool = False,
    days: float | None = None,
    calls_per_day: int | None = None,
    cost_per_day: float | None = None,
    requests_per_minute: int = 1200,
) -> str:
    """Return the secret, which cannot be shown again. `harnesses` is None for all of them."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.@-]{0,63}", name):
        raise ReharnessError("A token's name has up to 64 lower-case letters, digits, dots, @, - and _.")
    if name in OUR_NAMES:
        raise ReharnessError(f"The history and the audit log use `{name}` already. Choose another name.")
    if unknown := set(scopes) - SCOPES:
        raise ReharnessError(f"No scope `{min(unknown)}`. The scopes are {', '.join(sorted(SCOPES))}.")
    if not scopes and not approver:
        raise ReharnessError(f"A token needs a scope. The scopes are {', '.join(sorted(SCOPES))}.")
    for harness in harnesses or ():
        stored_harness(app, harness, "read")
    secret = ("rha_" if approver else "rh_") + secrets.token_urlsafe(32)
    row = TokenRow(
        hash=_hash(secret),
        name=name,
        approver=approver,
        scopes=sorted(set(scopes)),
        harnesses=None if harnesses is None else list(harnesses),
        calls_per_day=calls_per_day,
        cost_per_day=cost_per_day,
        requests_per_minute=requests_per_minute,
        expires=None if days is None else time.time() + days * 86400,
    )
    with app.store.write() as session:
        if any((t.name, t.approver, state_of(t)) == (name, approver, "active") for t in all_tokens(session)):
            raise ReharnessError(f"`{name}` already has one. Run `reharness token revoke {name}` first.")
        session.add(row)
        details = row.model_dump(include={"name", "approver", "scopes", "harnesses", "expires"})
        audit.record(session, app.caller.name, "token_created", "", **details)
    return secret


def revoke_token(app: App, name: str) -> None:
    """Revoke all that `name` holds."""
    with app.store.write() as session:
        held = [token for token in all_tokens(session) if token.name == name and not token.revoked]
        if not held:
            raise ReharnessError(f"`{name}` has no token. `reharness token list` shows the names.")
        for token in held:
            token.revoked = True
        audit.record(session, app.caller.name, "token_revoked", "", name=name)


def find_token(app: App, secret: str, *, approver: bool) -> TokenRow | None:
    with app.store.read() as session:
        token = session.get(TokenRow, _hash(secret))
    return token if token and token.approver == approver and state_of(token) == "active" else None


def caller_of(token: TokenRow) -> Caller:
    return Caller(
        name=token.name,
        scopes=frozenset(scope for scope in SCOPES if scope in token.scopes),
        harnesses=None if token.harnesses is None else frozenset(token.harnesses),
        calls_per_day=token.calls_per_day,
        cost_per_day=token.cost_per_day,
        operator=token.approver,
    )


def state_of(token: TokenRow) -> Literal["active", "expired", "revoked"]:
    if token.revoked:
        return "revoked"
    return "expired" if token.expires is not None and token.expires <= time.time() else "active"


def _hash(secret: str) -> str:
    # 256 random bits need no slow hash.
    return hashlib.sha256(secret.encode()).hexdigest()
