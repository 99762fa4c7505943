"""Writes a decision to the owner's folder, so that a crash at any moment leaves the old tree or the new.

The decision is first journalled in the store. Then the new files are written beside their targets, and renamed over
them in one tight loop. `_settle` reads the folder to see how far that came, and either records the decision or puts
the old files back. All of it runs under the folder's lock.
"""

import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

from sqlmodel import Session

from reharness.app import App
from reharness.core.hashing import digest
from reharness.errors import ReharnessError, is_full_disk
from reharness.harnesses.revisions.commits import commit_to_head, current_branch, require_committed
from reharness_store import audit
from reharness_store.database import StoreError
from reharness_store.harnesses import HarnessRow
from reharness_store.promotions import CheckoutRow, PromotionRow, add_looks
from reharness_store.revisions import RevisionRow, load_tree

Files = Mapping[str, bytes | None]  # None for a file that is absent


def check_out(app: App, journal: CheckoutRow) -> str:
    """Turn the files that differ from revision `old` into those of `new`. Says what became of them."""
    folder = Path(journal.folder)
    old, new = changed_files(app, journal.harness, journal.old, journal.new)
    require_unedited(folder, old, new)
    if journal.commit_message:
        require_committed(folder, old)
    with app.store.write() as session:
        session.add(journal)
    try:
        _replace(folder, old, new)
    except OSError as error:
        advice = "Free some space" if is_full_disk(error) else "Fix that"
        raise ReharnessError(f"Could not write to {folder}: {error}. {advice} and try again.") from None
    finally:
        outcome = _settle(app, journal)
    return outcome


def finish_interrupted(app: App, name: str) -> None:
    """Complete or undo a checkout that a crash cut short. Call it under the folder's lock, before reading."""
    with app.store.read() as session:
        journal = session.get(CheckoutRow, name)
    if journal:
        _settle(app, journal)


def changed_files(app: App, harness: str, old: str, new: str) -> tuple[Files, Files]:
    """Load the files that differ between two revisions, as each of them has them."""
    with app.store.read() as session:
        before, after = (load_tree(session, session.get_one(RevisionRow, (harness, id))) for id in (old, new))
    paths = sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))
    return {path: before.get(path) for path in paths}, {path: after.get(path) for path in paths}


def holds(folder: Path, files: Files, others: Files) -> bool:
    """Tell whether the folder has `files`, as opposed to `others`, which are other contents for the same paths."""
    return all(_holds(folder, path, files[path], others[path]) for path in files)


def require_unedited(folder: Path, old: Files, new: Files) -> None:
    if edited := [path for path in old if not _holds(folder, path, old[path], new[path])]:
        raise ReharnessError(f"Nothing was written, because it would overwrite your own work in {', '.join(edited)}.")


def record_decision(
    session: Session, request: str, decision: str, decider: str, note: str, **facts: str | None
) -> None:
    """Set a request's decision, and log `facts` such as what was `written`, and on which `branch`."""
    row = session.get_one(PromotionRow, request)
    _settle_budget(session, row, decision)
    row.decision, row.decider, row.note, row.decided = decision, decider, note, time.time()
    details = {"request": row.id, "revision": row.revision, "verdict": row.verdict, "note": note, **facts}
    audit.record(session, decider, f"promotion_{decision}", row.harness, **{k: v for k, v in details.items() if v})


def _settle_budget(session: Session, row: PromotionRow, decision: str) -> None:
    """Give back the error budget of a gain that is approved as it stands, and take it again on a rollback."""
    if (decision, row.decision, row.goal, row.verdict) == ("approved", None, "better", "awaiting_approval"):
        row.refunded = True
        add_looks(session, row.questions, -1)
    elif decision == "rolled_back" and row.refunded:
        row.refunded = False
        add_looks(session, row.questions, 1)


def _settle(app: App, journal: CheckoutRow) -> str:
    """Record the decision if all its files were written, and put the old ones back if not."""
    folder = Path(journal.folder)
    old, new = changed_files(app, journal.harness, journal.old, journal.new)
    for path in new:
        if (staged := _staged(folder, path)).exists():
            staged.unlink()
    written = {path: new[path] for path in new if _holds(folder, path, new[path], old[path])}
    # A file that is neither old nor new holds what the owner wrote after a crash, and stays as it is.
    complete = bool(written) and not any(_holds(folder, path, old[path], new[path]) for path in old)
    if complete:
        outcome = f"Wrote {', '.join(written)}{_commit(folder, written, journal.commit_message)}."
    else:
        _replace(folder, written, {path: old[path] for path in written})
        outcome = "The files were put back."
    try:
        _close(app, journal, complete, outcome)
    except StoreError as error:
        raise StoreError(f"{outcome} The next command records that, since this one could not. {error}") from error
    return outcome


def _close(app: App, journal: CheckoutRow, complete: bool, outcome: str) -> None:
    branch = current_branch(Path(journal.folder)) if journal.commit_message else None
    with app.store.write() as session:
        session.delete(session.get_one(CheckoutRow, journal.harness))
        harness = session.get_one(HarnessRow, journal.harness)
        harness.fingerprint = ""
        if complete:
            facts = {"written": outcome, "branch": branch}
            record_decision(session, journal.request, journal.decision, journal.decider, journal.note, **facts)
            if harness.live_revision == journal.old:
                harness.live_revision = journal.new
        else:
            audit.record(session, journal.decider, "checkout_undone", journal.harness, request=journal.request)


def _commit(folder: Path, files: Files, message: str | None) -> str:
    if message is None:
        return ""
    try:
        return f" as commit {commit_to_head(folder, files, message)[:10]}"
    except (ReharnessError, OSError) as error:
        return f", but you need to commit that yourself. {str(error).rstrip('.')}"


def _replace(folder: Path, old: Files, new: Files) -> None:
    for path, content in new.items():
        if content is not None:
            staged = _staged(folder, path)
            staged.parent.mkdir(parents=True, exist_ok=True)
            with staged.open("xb") as file:
                if old[path] is not None:
                    shutil.copymode(folder / path, staged)
                    if os.geteuid() == 0:
                        owner = (folder / path).stat()
                        os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
                file.write(_as_checked_out(folder / path, old[path], content))
                file.flush()
                os.fsync(file.fileno())
    # New files come first and deletions last, so that a reader in between finds all that is imported.
    for path in sorted(new, key=lambda path: (old[path] is not None, new[path] is None)):
        if not _holds(folder, path, old[path], new[path]):
            raise ReharnessError(f"{path} was edited just now, so the change was not made. Look at it and try again.")
        if new[path] is None:
            (folder / path).unlink()
        else:
            _staged(folder, path).replace(folder / path)
    for parent in {(folder / path).parent for path in new}:
        descriptor = os.open(parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _staged(folder: Path, path: str) -> Path:
    return (folder / path).with_name(f".reharness-{digest(path)[:12]}.tmp")


def _holds(folder: Path, path: str, content: bytes | None, other: bytes | None) -> bool:
    """Compare a file with `content`. Git may convert line endings, so they count only if `other` differs by no more."""
    target = folder / path
    if target.resolve() != folder.resolve() / path:
        return False  # a link leads somewhere that is not ours to write
    if content is None or not target.is_file():
        return content is None and not target.exists()
    found = target.read_bytes()
    return found == content or (_unix(found) == _unix(content) and (other is None or _unix(other) != _unix(content)))


def _as_checked_out(target: Path, old: bytes | None, new: bytes) -> bytes:
    """Give the new content the line endings that git gave the old one, where it converted them."""
    if old is None or (found := target.read_bytes()) == old:
        return new
    return _unix(new).replace(b"\n", b"\r\n") if b"\r\n" in found else _unix(new)


def _unix(content: bytes) -> bytes:
    return content.replace(b"\r\n", b"\n")
