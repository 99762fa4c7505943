"""Follows evidence through a trace, to the call that gave the answer."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from reharness.core.text import answer_in, message_text, results_of, text_of
from reharness.core.trace import Message, Trace
from reharness.traces.calls import ToolUse, calls_in
from reharness.traces.matching import Text
from reharness.traces.packing import pack

_VERDICTS = {" yes ", " no ", " true ", " false "}  # answers that no passage spells out


@dataclass(frozen=True)
class Trail:
    """Where one piece of evidence appeared and was lost. Steps count from 0."""

    text: str
    holds_answer: bool
    appeared: int | None
    vanished: int | None  # the call that dropped it from its reply, or else the first that was not given it
    reached: bool
    last_held: int | None = None


class Flow:
    """What each step of one trace was given and gave back. Each distinct text is read once."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._texts: dict[str, Text] = {}
        self.calls = [number for number, step in enumerate(trace.steps) if step.kind == "llm"]
        self.output, self.question = self.text(text_of(trace.output)), self.text(text_of(trace.input))
        expected = answer_in(trace.expected)
        accepted = expected if isinstance(expected, list) else [expected]
        self.answers = [self.text(text_of(answer)) for answer in accepted if text_of(answer)]

    def text(self, text: str) -> Text:
        if text not in self._texts:
            self._texts[text] = Text(text)
        return self._texts[text]

    def given(self, number: int) -> list[Text]:
        return [self.text(message_text(message)) for message in self.trace.steps[number].messages]

    @cached_property
    def added(self) -> list[list[Message]]:
        """List each step's new messages, without those that a conversation repeats from the call before."""
        return [step.messages for step in pack(self.trace).trace.steps]

    @cached_property
    def tool_calls(self) -> list[ToolUse]:
        return calls_in(self.trace)

    def newly_given(self, number: int) -> list[Text]:
        return [self.text(message_text(message)) for message in self.added[number]]

    def was_recorded(self, number: int) -> bool:
        """Tell whether all of a call's messages are known. With content capture off, they have only roles."""
        return not self.trace.steps[number].partial and any(text.text for text in self.given(number))

    def gave(self, number: int) -> list[Text]:
        return [self.text(result) for result in results_of(self.trace.steps[number])]

    @cached_property
    def final(self) -> int | None:
        """Find the call that gave the answer. It is the last one, unless a check or a title followed it."""
        if not (calls := [number for number in self.calls if not self.trace.steps[number].is_check]):
            return None
        replies = {number: self.text(text_of(self.trace.steps[number].output)) for number in calls}
        last = calls[-1]
        if not self.output.words or replies[last].quotes(self.output) or self.output.quotes(replies[last]):
            return last
        return next((n for n in reversed(calls) if replies[n].line == self.output.line), last)

    @cached_property
    def trails(self) -> list[Trail]:
        """Follow each piece of evidence, unless what the exporter left out could explain where it is missing."""
        if self.final is None:
            return []
        trails = self._trails(self.final)
        if not self.was_recorded(self.final) and not all(trail.reached for trail in trails):
            return []
        return [] if self.has_gaps and any(trail.appeared is None for trail in trails) else trails

    @property
    def has_gaps(self) -> bool:
        """Tell whether the exporter left out part of a step, or the messages of the final call."""
        is_blank = self.final is not None and not self.was_recorded(self.final)
        return is_blank or any(step.partial for step in self.trace.steps)

    def _trails(self, final: int) -> list[Trail]:
        """Follow the evidence. Where a case names none, the expected answer stands in."""
        if self.trace.evidence:
            return [self._follow(self.text(piece), final) for piece in self.trace.evidence if piece.strip()]
        quotable = [a for a in self.answers if a.line not in _VERDICTS and not self.question.quotes(a)]
        trails = [self._follow(answer, final) for answer in quotable]
        return sorted(trails, key=lambda trail: (not trail.reached, trail.appeared is None))[:1]

    def dropped(self, call: int) -> Iterator[tuple[int, str]]:
        """Yield the fetched text that `call` was not given, with the step that fetched it."""
        given, seen = Text("\n".join(text.text for text in self.given(call))), set()
        for number, text in self.fetched(call):
            if text.text not in seen:
                seen.add(text.text)
                missing = [part.text for part in text.sentences if part.words and not given.keeps(part)]
                if missing:
                    yield number, " ".join(missing)

    def source_of(self, trail: Trail) -> str:
        """Find the passage in which lost evidence appeared, as far as the text around it tells."""
        assert trail.appeared is not None
        evidence = self.text(trail.text)
        texts = self.given(trail.appeared) + self.gave(trail.appeared)
        holder = next(text for text in texts if text.conveys(evidence))
        return next((line for line in holder.text.splitlines() if Text(line).conveys(evidence)), holder.text)

    def ended_early(self) -> bool:
        """Tell whether the final reply ran out of tokens. A one-word choice for code to use is whole even so."""
        if self.final is None or not self.trace.steps[self.final].truncated:
            return False
        reply = self.text(text_of(self.trace.steps[self.final].output))
        is_choice = len(reply.words) == 1 and any(text.quotes(reply) for text in self.given(self.final))
        return not is_choice or not self.output.words or self.output.quotes(reply)

    def was_cut_off(self, trail: Trail) -> bool:
        """Tell whether a reply ran out of tokens on its way to the evidence, so that more tokens would help."""
        if trail.vanished is None or trail.vanished != trail.last_held:
            return False
        step = self.trace.steps[trail.vanished]
        if not step.truncated:
            return False
        before, evidence, _ = Text(self.source_of(trail)).line.partition(self.text(trail.text).line)
        last_words = self.text(text_of(step.output)).words[-6:-1]  # the very last may be half a word
        return " ".join(["", *last_words, ""]) in before + evidence

    def fetched(self, call: int) -> Iterator[tuple[int, Text]]:
        """Yield each text that a search or a tool gave before `call`, with its step."""
        for number, step in enumerate(self.trace.steps[:call]):
            if step.kind in ("retrieval", "tool") and not step.error:
                yield from ((number, text) for text in self.gave(number))
            yield from (
                (number, self.text(message.content)) for message in self.added[number] if message.role == "tool"
            )

    def _follow(self, evidence: Text, final: int) -> Trail:
        answer = next((answer for answer in self.answers if evidence.quotes(answer)), None)
        verdicts: dict[int, bool] = {}

        def holds(texts: list[Text]) -> bool:
            for text in texts:
                if id(text) not in verdicts:
                    verdicts[id(text)] = text.conveys(evidence, answer)
            return any(verdicts[id(text)] for text in texts)

        holders, was_given = [], False
        for number, step in enumerate(self.trace.steps[:final]):
            if step.messages:
                repeats = len(self.added[number]) < len(step.messages)
                was_given = (repeats and was_given) or holds(self.newly_given(number))
            if (step.messages and was_given) or holds(self.gave(number)):
                holders.append(number)
        if holds(self.given(final)) or (answer and self._relayed(answer, holders, final)):
            return Trail(evidence.text, bool(answer), holders[0] if holders else final, None, True)
        if not holders:
            return Trail(evidence.text, bool(answer), None, None, False)
        last = holders[-1]
        vanished = next(n for n in self.calls if n > last) if holds(self.gave(last)) else last
        return Trail(evidence.text, bool(answer), holders[0], vanished, False, last)

    def _relayed(self, answer: Text, holders: list[int], final: int) -> bool:
        """Tell whether the final call was given the answer in the words of a call that read the evidence."""
        if self.question.quotes(answer):
            return False
        replies = (reply for n in holders if self.trace.steps[n].kind == "llm" for reply in self.gave(n))
        texts = self.given(final)
        return any(reply.quotes(answer) and any(text.quotes(reply) for text in texts) for reply in replies)
