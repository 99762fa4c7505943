"""The judge's verdicts beside the operator's own labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

from reharness.app import App
from reharness.core.case import Case
from reharness.core.harness import Harness
from reharness.core.tasks import concurrently
from reharness.core.trace import Trace
from reharness.errors import ReharnessError
from reharness.gateway.gateway import open_gateway
from reharness.harnesses.cases.splits import case_of
from reharness.scoring.errors import ScoringError
from reharness.scoring.judge import verdict_on
from reharness.traces.conversations import amended
from reharness.traces.ingest import catch_up, trace_id_of
from reharness.traces.readers.answers import Fields
from reharness.traces.recording import load_traces
from reharness_store import traces as store


@dataclass(frozen=True)
class LabelledVerdict:
    trace: str
    label: bool
    verdict: bool | None  # None where the judge gave none
    reason: str


async def check_judge(
    app: App, harness: Harness, labels: Mapping[str, tuple[bool, Fields]], rubric: list[str]
) -> list[LabelledVerdict]:
    """Have the judge grade each labelled trace: by its row's fields, else by `rubric`, else as its case asks."""
    if harness.manifest.judge is None:
        raise ReharnessError(f"`{harness.name}` has no judge. Add a [judge] section with a `model` to harness.toml.")
    catch_up(app, harness.name)
    given: Fields = {"rubric": rubric} if rubric else {}
    work = {name: _case_and_trace(app, harness, name, given | fields) for name, (_, fields) in labels.items()}

    async def grade(name: str) -> LabelledVerdict:
        try:
            return LabelledVerdict(name, labels[name][0], *await verdict_on(harness, gateway, *work[name]))
        except ScoringError as error:
            return LabelledVerdict(name, labels[name][0], None, str(error))

    async with open_gateway(app, harness, None) as gateway:
        return await concurrently(grade, list(work))


def kappa(judged: list[LabelledVerdict]) -> float | None:
    """Compute Cohen's kappa: 1 is full agreement and 0 is chance. There is none if all pass, or all fail."""
    labels, verdicts = fmean(row.label for row in judged), fmean(bool(row.verdict) for row in judged)
    chance = labels * verdicts + (1 - labels) * (1 - verdicts)
    agreement = fmean(row.label == bool(row.verdict) for row in judged)
    return (agreement - chance) / (1 - chance) if chance < 1 else None


def _case_and_trace(app: App, harness: Harness, name: str, fields: Fields) -> tuple[Case, Trace]:
    with app.store.read() as session:
        found = store.entries_by_id(session, [name, trace_id_of(harness.name, name)]).values()
        if (entry := next((entry for entry in found if entry.harness == harness.name), None)) is None:
            raise ReharnessError(f"`{harness.name}` has no trace {name!r:.80}. Import it, or correct the id.")
        trace = load_traces(session, [entry])[0]
        row = store.case_behind(session, entry) if entry.run else None
    case = amended(case_of(row) if row else Case(id=entry.id, input=trace.input, expected=trace.expected), fields)
    if not case.rubric and (case.expected is None or harness.manifest.scorer != "judge"):
        raise ReharnessError(f"There is nothing to judge {name} by. Give --rubric, or a `rubric` in its row.")
    return case, trace
