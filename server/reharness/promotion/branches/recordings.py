"""Keeps the answers of whole comparisons. One is replayed whole or not at all, so both sides are of one time."""

from base64 import b64decode, b64encode
from pathlib import Path

from pydantic import TypeAdapter

from reharness.app import App
from reharness.core.atomic import write_atomically
from reharness_store.replay import Answer, all_answers, save_answers

KEPT = 8
RECORDING = TypeAdapter(dict[str, tuple[bytes, float]])


def load_recording(app: App, folder: Path, name: str) -> bool:
    """Put the recording of that name in the store, or else the latest, since another tree may make the same calls."""
    found = [path for path in _newest_first(folder) if path.stem == name] or _newest_first(folder)
    try:
        saved = RECORDING.validate_json(found[0].read_bytes()) if found else {}
        answers = {key: Answer(b64decode(body), seconds) for key, (body, seconds) in saved.items()}
    except ValueError:
        return False  # a damaged cache costs only the calls
    if answers:
        with app.store.write() as session:
            save_answers(session, answers)
    return bool(answers)


def save_recording(app: App, folder: Path, name: str) -> None:
    with app.store.read() as session:
        answers = {key: (b64encode(answer.body), answer.seconds) for key, answer in all_answers(session).items()}
    write_atomically(folder / f"{name}.replay", RECORDING.dump_json(answers))
    for old in _newest_first(folder)[KEPT:]:
        old.unlink(missing_ok=True)


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.replay"), key=lambda path: path.stat().st_mtime_ns, reverse=True)
