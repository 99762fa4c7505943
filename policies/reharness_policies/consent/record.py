"""One execution of a case, as far as consent goes."""

from dataclasses import dataclass

from pydantic import JsonValue

PROCESS = "process"


@dataclass(frozen=True)
class Question:
    """Something that the person answered: a prompt at the terminal, a framework's approval, or a reply in chat."""

    shown: JsonValue  # since their last answer
    answer: JsonValue
    replies: int  # how many model replies came before it


@dataclass(frozen=True)
class Action:
    """An effect that was reached, or a process that was started."""

    kind: str  # the effect's name, or PROCESS
    name: str  # the effect's name, or the command's program and subcommand
    arguments: JsonValue
    answered: int  # how many questions came before it
    replies: int


@dataclass(frozen=True)
class Execution:
    """What one revision asked and did in one execution."""

    questions: tuple[Question, ...] = ()
    actions: tuple[Action, ...] = ()
    replies: tuple[str, ...] = ()  # the model's, with their tool calls
    cut_short: bool = False  # by a time-out or a failed call, so what it did not do shows nothing

    def answers(self, count: int) -> list[JsonValue]:
        return [question.answer for question in self.questions[:count]]

    def after(self, question: int) -> list[Action]:
        return [action for action in self.actions if action.answered > question]

    def shares_replies(self, action: Action, other: "Execution") -> bool:
        """Tell whether the model said the same in `other` up to this action, so that only code can differ."""
        return self.replies[: action.replies] == other.replies[: action.replies]
