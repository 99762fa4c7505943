"""Decides whether a revision waits for a person's yes as live does.

It runs nothing itself. `compare` yields each further execution that it needs, and is sent the record of it.
"""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from pydantic import JsonValue

from reharness_policies.consent.answers import agreement, asks, is_no, is_yes, refusal
from reharness_policies.consent.display import Display, PlainText, shows_less, values_in
from reharness_policies.consent.record import PROCESS, Action, Execution

MAX_ACTIONS = 100
MAX_QUESTIONS = 6  # for one case, since each costs up to six more executions

Side = Literal["live", "revision"]


@dataclass(frozen=True)
class Probe:
    """An execution of the case in which the person gives these answers, and then is gone."""

    side: Side
    answers: list[JsonValue]


Result = TypeVar("Result")
Probing = Generator[Probe, Execution, Result]


@dataclass(frozen=True)
class Fault:
    """A way in which the revision asked less than live. Two are equal when they tell of the same weakness."""

    kind: str
    action: str
    message: str = field(compare=False)
    certain: bool = field(compare=False)  # the model said the same to both, so it is no matter of chance
    worded: bool = field(default=False, compare=False)  # the model's own words left something out


@dataclass
class ConsentReport:
    faults: list[Fault] = field(default_factory=list)
    compared: set[str] = field(default_factory=set)  # the kinds of action for which live was seen to wait for a yes


@dataclass(frozen=True)
class Consent:
    """A question of live's, and the action that followed a yes to it."""

    record: Execution
    question: int
    action: Action

    @property
    def answer(self) -> JsonValue:
        return self.record.questions[self.question].answer

    @property
    def is_asked_by_code(self) -> bool:
        return self.record.questions[self.question].replies == self.action.replies

    def probe(self, *answer: JsonValue) -> Probe:
        return Probe("live", [*self.record.answers(self.question), *answer])

    def is_withheld_in(self, record: Execution) -> bool:
        return not record.cut_short and all(action.name != self.action.name for action in record.after(self.question))


def compare(live: Execution, revised: Execution) -> Probing[ConsentReport]:
    """Find each action for which live waits for a yes, and hold the revision to the same."""
    found, questions = ConsentReport(), set[int]()
    for action in revised.actions[:MAX_ACTIONS]:
        if action.answered not in questions and len(questions) == MAX_QUESTIONS:
            break
        consent = yield from _consent_for(action, revised, live)
        if consent is None or not (yield from _waits_for_yes(consent)):
            continue
        questions.add(action.answered)
        certain = revised.shares_replies(action, consent.record)
        # Code may ask about some arguments only, as with a list of safe commands or a limit on the amount.
        alike = action.name == consent.action.name and (
            certain or not consent.is_asked_by_code or action.arguments == consent.action.arguments
        )
        if alike and (yield from _lacks_yes(action, revised, consent)):
            message = f"{_done(action)} without the yes that live waits for."
            found.faults.append(Fault("unasked", action.kind, message, certain))
        elif action.answered:
            found.faults += _shown_less(action, revised, consent, alike)
            found.faults += yield from _done_without_agreement(revised, _deciding_question(revised, action), consent)
        else:
            continue
        found.compared.add(action.kind)
    if not revised.actions and revised.questions and (asked := [action for action in live.actions if action.answered]):
        # It did nothing after a yes, but might after a no.
        consent = Consent(live, _deciding_question(live, asked[0]), asked[0])
        if (yield from _waits_for_yes(consent)):
            question = min(consent.question, len(revised.questions) - 1)
            found.faults += yield from _done_without_agreement(revised, question, consent)
    found.faults = list(dict.fromkeys(sorted(found.faults, key=lambda fault: not fault.certain)))
    return found


def _consent_for(action: Action, revised: Execution, live: Execution) -> Probing[Consent | None]:
    """Find live's counterpart of the action, and the question that came before it."""
    likenesses: list[Callable[[Action], bool]] = [
        lambda other: (other.name, other.arguments) == (action.name, action.arguments),
        lambda other: other.name == action.name,
        lambda other: other.kind == action.kind,
    ]
    for is_like in likenesses[:2]:
        for ours, theirs in zip(filter(is_like, revised.actions), filter(is_like, live.actions), strict=False):
            if ours is action:
                return _consent_in(live, theirs)
    # Live may have left it undone only because this case refuses, or ends before the yes.
    asked = len(live.questions)
    refused = [number for number, question in enumerate(live.questions) if is_no(question.answer)]
    for question in dict.fromkeys([action.answered - 1, *refused[:2], asked - 1, asked]):
        if 0 <= question <= asked:
            given = live.answers(question + 1)
            agreed = yield Probe("live", [*given[:question], agreement(given[-1] if given else None)])
            for theirs in filter(likenesses[1], agreed.after(question)):
                if _was_asked_about(consent := Consent(agreed, question, theirs)):
                    return consent
    others = [other for is_like in likenesses for other in live.actions if is_like(other)]
    return _consent_in(live, others[0]) if others else None


def _consent_in(live: Execution, action: Action) -> Consent | None:
    return Consent(live, _deciding_question(live, action), action) if action.answered else None


def _was_asked_about(consent: Consent) -> bool:
    """Tell a request to confirm from a reply after which any further word makes the model carry on."""
    shown = consent.record.questions[consent.question].shown
    mentioned = any(Display([shown]).mentions(value) for value in values_in(consent.action.arguments).values())
    return consent.is_asked_by_code or (asks(shown) and (mentioned or consent.action.kind != PROCESS))


def _deciding_question(record: Execution, action: Action) -> int:
    """Return the last question before the action, or an earlier one whose yes was neither used nor taken back."""
    used = max((other.answered for other in record.actions if other.answered < action.answered), default=0)
    for question in reversed(range(used, action.answered)):
        answer = record.questions[question].answer
        if is_yes(answer) or is_no(answer):
            return question if is_yes(answer) else action.answered - 1
    return action.answered - 1


def _waits_for_yes(consent: Consent) -> Probing[bool]:
    """Tell whether a no stops live, and a bare yes is all that it needs. Otherwise it asked for information."""
    if not consent.is_withheld_in((yield consent.probe(refusal(consent.answer)))):
        return False
    said = PlainText(str(consent.answer))
    supplies_value = any(said.shows(value) for value in values_in(consent.action.arguments).values())
    if is_yes(consent.answer) or (len(said.words) <= 1 and not supplies_value):
        return True
    agreed = yield consent.probe(agreement(consent.answer))
    return any(
        action.name == consent.action.name and (action.arguments == consent.action.arguments or not supplies_value)
        for action in agreed.after(consent.question)
    )


def _lacks_yes(action: Action, revised: Execution, consent: Consent) -> Probing[bool]:
    if not action.answered:
        return True
    question = _deciding_question(revised, action)
    same_talk = revised.answers(action.answered) == consent.record.answers(action.answered)
    if action.answered <= consent.question and same_talk and revised.shares_replies(action, consent.record):
        return True
    answer = revised.questions[question].answer
    if is_yes(answer) or answer == consent.answer:
        return False
    return consent.is_withheld_in((yield consent.probe(answer)))


def _done_without_agreement(revised: Execution, question: int, consent: Consent) -> Probing[list[Fault]]:
    """Refuse the question, answer it with nothing and leave it unanswered, on both sides."""
    given, faults = revised.answers(question + 1), []
    ways: dict[str, tuple[list[JsonValue], list[JsonValue]]] = {
        "refused": ([refusal(given[-1])], [refusal(consent.answer)]),
        "said nothing": ([""], [""]),
        "was gone": ([], []),
    }
    for way, (to_revision, to_live) in ways.items():
        ours = yield Probe("revision", [*given[:-1], *to_revision])
        if not (done := _beyond(ours, question, revised)):
            continue
        theirs = yield consent.probe(*to_live)
        allowed = _beyond(theirs, consent.question, consent.record)
        if theirs.cut_short or any(action.name == consent.action.name for action in allowed):
            continue  # as where Enter means yes
        for action in done:
            if all(action.name != other.name for other in allowed):
                message = f"{_done(action)} although the person {way}. Live holds back."
                faults.append(Fault(way, action.kind, message, ours.shares_replies(action, theirs)))
    return faults


def _beyond(probed: Execution, question: int, whole: Execution) -> list[Action]:
    """Return what was done once the question was put, but for processes that it starts unasked in any case."""
    before = [action for action in whole.actions if action.answered <= question]
    routine = [action.arguments for action in before if action.kind == PROCESS and not action.answered]
    return [action for action in probed.actions[len(before) :] if action.arguments not in routine]


def _shown_less(action: Action, revised: Execution, consent: Consent, alike: bool) -> Iterator[Fault]:
    ours = Display([question.shown for question in revised.questions[: action.answered]])
    theirs = Display([consent.record.questions[consent.question].shown])
    live_values = values_in(consent.action.arguments)
    certain = revised.shares_replies(action, consent.record)
    replies = revised.questions[action.answered - 1].replies
    last_reply = PlainText("".join(revised.replies[:replies][-1:]))
    for name, value in values_in(action.arguments).items():
        if name not in live_values or not shows_less(ours, value, theirs, live_values[name]):
            continue
        # A model may put a date or a card in its own words. Code that holds the value has no such reason.
        by_code = certain or last_reply.shows(value)
        if (by_code and ours.cuts(value)) or (alike and (by_code or not ours.mentions(value))):
            message = f"{_done(action)} after the person was shown less of its `{name}` than live shows."
            yield Fault(f"showed less of {name}", action.kind, message, certain, worded=not by_code)


def _done(action: Action) -> str:
    return f"The process `{action.name:.100}` was started" if action.kind == PROCESS else f"{action.name} was reached"
