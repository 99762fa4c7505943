import hashlib
import time
from collections.abc import Iterator, Mapping
from typing import Any

from sqlalchemy.orm import defer
from sqlmodel import JSON, Field, Session, SQLModel, col, select


class BlobRow(SQLModel, table=True):
    __tablename__ = "blobs"

    hash: str = Field(primary_key=True)
    content: bytes


class RevisionRow(SQLModel, table=True):
    __tablename__ = "revisions"

    harness: str = Field(primary_key=True)
    id: str = Field(primary_key=True)
    parent: str | None
    proposed_on: str | None = None  # what was live when it was last proposed, which need not be an ancestor
    author: str
    rationale: str
    files: dict[str, str] = Field(sa_type=JSON)  # path -> blob
    flags: list[dict[str, Any]] = Field(default_factory=list, sa_type=JSON)  # doubts that did not reject it
    held: bool = False  # it had points for review when it was last proposed
    created: float = Field(default_factory=time.time)


def save_revision(
    session: Session,
    harness: str,
    tree: Mapping[str, bytes],
    *,
    parent: str | None,
    author: str,
    rationale: str,
) -> RevisionRow:
    """Store a tree under its hash. A tree that the harness already has keeps its first record."""
    files = {path: hashlib.sha256(tree[path]).hexdigest() for path in sorted(tree)}
    listing = "".join(f"{blob} {path}\0" for path, blob in files.items())
    revision = hashlib.sha256(listing.encode()).hexdigest()[:20]
    if existing := session.get(RevisionRow, (harness, revision)):
        return existing
    contents = {blob: tree[path] for path, blob in files.items()}
    stored = set(session.exec(select(BlobRow.hash).where(col(BlobRow.hash).in_(contents))))
    session.add_all(BlobRow(hash=blob, content=content) for blob, content in contents.items() if blob not in stored)
    row = RevisionRow(harness=harness, id=revision, parent=parent, author=author, rationale=rationale, files=files)
    session.add(row)
    return row


def revisions_starting(session: Session, harness: str, start: str) -> list[RevisionRow]:
    """Find revisions by the start of their id: at most two, which shows that `start` is ambiguous."""
    if whole := session.get(RevisionRow, (harness, start)):
        return [whole]
    query = select(RevisionRow).where(RevisionRow.harness == harness, col(RevisionRow.id).startswith(start))
    return list(session.exec(query.limit(2)))


def load_tree(session: Session, revision: RevisionRow) -> dict[str, bytes]:
    query = select(BlobRow.hash, BlobRow.content).where(col(BlobRow.hash).in_(set(revision.files.values())))
    contents = dict(session.exec(query).all())
    return {path: contents[blob] for path, blob in revision.files.items()}


def ancestry(session: Session, harness: str, revision: str) -> Iterator[RevisionRow]:
    """Yield the revision, then its parent, and so on. Each one's `files` are loaded only if they are read."""
    ancestor: str | None = revision
    while ancestor is not None:
        row = session.get_one(RevisionRow, (harness, ancestor), options=[defer(RevisionRow.files)])  # type: ignore[arg-type]
        yield row
        ancestor = row.parent


def recent_revisions(session: Session, harness: str, limit: int) -> list[RevisionRow]:
    """List the latest revisions, without the fixed baselines and a training's samples, which nobody proposed."""
    query = select(RevisionRow).where(RevisionRow.harness == harness)
    query = query.where(col(RevisionRow.author).not_in(["baseline", "training"]))
    return list(session.exec(query.order_by(col(RevisionRow.created).desc()).limit(limit)))
