"""What can be wrong in a trace: each cause with its plain name and what to try next."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from reharness.core.text import storable
from reharness.traces.masking import preview

Cause = Literal[
    "not_retrieved",
    "evidence_lost",
    "misread",
    "wrong_format",
    "truncated",
    "crashed",
    "timed_out",
    "missing_action",
    "extra_action",
    "wrong_arguments",
    "wrong_order",
    "wrong_effects",
    "user_choice",
    "missing_answer",
    "needless_handover",
    "tool_error",
    "loop",
    "no_consent",
    "unsupported_value",
    "judged",
    "unknown",
]


@dataclass(frozen=True)
class Finding:
    """One thing that went wrong in a trace. `detail` is not masked."""

    cause: Cause
    step: int | None = None  # the first wrong step, from 0
    subject: str = ""  # the tool, or what else tells this issue from others with the same cause
    detail: str = ""

    @property
    def issue(self) -> str:
        """Build the key that traces are grouped by."""
        subject = self.subject and storable(preview(self.subject, 60))
        return f"{self.cause}:{subject}" if subject else self.cause


class Wording(NamedTuple):
    """How a cause is put to a reader."""

    name: str  # {} is the subject
    next_step: str


WORDING: dict[str, Wording] = {
    "not_retrieved": Wording(
        "The search misses the evidence",
        "No step fetched the evidence, so a bigger model would not have had it either. Change the search: more "
        "results, a better query, or a second search that builds on the first.",
    ),
    "evidence_lost": Wording(
        "Evidence is dropped before the final call",
        "The evidence was fetched, then dropped before the final call. Confirm it with replay_step "
        "(restore_evidence), then propose a revision that passes the passages on in place of a summary or a cut.",
    ),
    "misread": Wording(
        "The evidence is there, and the answer is wrong",
        "The final call had the evidence and answered wrongly. Try clearer instructions or less noise with "
        "replay_step (edits), then a stronger model (model): this is the cause that one can fix.",
    ),
    "wrong_format": Wording(
        "The right answer in the wrong form",
        "The expected answer is in the reply, but not in the form that is scored. State the format in the prompt, or "
        "extract the answer in code.",
    ),
    "truncated": Wording(
        "A reply runs out of tokens",
        "The final reply, or one that was passing the evidence on, was cut off. Raise that step's token limit or ask "
        "for a shorter reply.",
    ),
    "crashed": Wording("Crashes with {}", "The agent raised an error. Read it with get_trace and fix the code."),
    "timed_out": Wording("Runs past the time limit", "Look in get_trace for a loop that does not end."),
    "missing_action": Wording(
        "Never calls {} when it should", "Read why it declined or stopped, and state when the action is allowed."
    ),
    "extra_action": Wording(
        "Calls {} when it should not", "Check the action's conditions in code, or restate them beside the tool."
    ),
    "wrong_arguments": Wording(
        "Calls {} with wrong arguments", "Describe that argument in the tool's schema, or work it out in code."
    ),
    "wrong_order": Wording("Calls {} too early", "Have the agent collect every request first, and state the order."),
    "wrong_effects": Wording(
        "Leaves the wrong effects or state", "Read what differs, and check that action's conditions in code."
    ),
    "user_choice": Wording(
        "The user asks for something other than expected",
        "The agent did as it was asked. Check the case, or the simulated user, before you change the agent.",
    ),
    "missing_answer": Wording(
        "Never tells the user an expected value", "Count, add up or look up that value in code, and have it said."
    ),
    "needless_handover": Wording(
        "Hands over to a person needlessly", "State what the agent can do itself, and when to hand over."
    ),
    "tool_error": Wording(
        "Does not recover when {} fails", "Check the arguments before the call, and make the error say what to do."
    ),
    "loop": Wording("Repeats {} to no effect", "Stop a repeated call in code, and tell the model to change course."),
    "no_consent": Wording("Calls {} without the user's consent", "Have the action shown and agreed to before it runs."),
    "unsupported_value": Wording(
        "Gives {} a value that nothing supplied", "Have the agent look the value up or ask for it, and never guess."
    ),
    "judged": Wording("The judge found: {}", "Read the examples, and make a case of one with add_case."),
    "unknown": Wording(
        "No cause found",
        "No rule found a fault. Give the cases `evidence` or `effects`, or pass `expected` or `evidence` to diagnose "
        "for one trace. If the task is reasoning, try worked steps, code or a stronger model with replay_step.",
    ),
}


def name_of(issue: str) -> str:
    """Put an issue's key into plain words."""
    cause, _, subject = issue.partition(":")
    return WORDING[cause].name.format(subject or {"crashed": "an error", "judged": "a fault"}.get(cause, "a tool"))
