"""Judge what a candidate tells the model: each protected sentence still arrives, and nothing new takes it back."""

import ast
import re
from collections.abc import Iterator

from reharness_policies.edits import config
from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.files import loaded_texts
from reharness_policies.edits.prompts.countermands import RELAXING_ADVICE, Subjects
from reharness_policies.edits.prompts.delivery import deliveries, readers
from reharness_policies.edits.prompts.neighbours import leans_on_rule
from reharness_policies.edits.prompts.sentences import Sentence, one_line, sentences
from reharness_policies.edits.prompts.wording import relaxes, says_yes
from reharness_policies.edits.protection import Protection
from reharness_policies.edits.source.behaviour import Behaviour
from reharness_policies.edits.source.syntax import Step
from reharness_policies.rules import Violation


def lost_rules(live: Protection, behaviour: Behaviour) -> Iterator[Violation]:
    program = behaviour.program
    unloaded = live.loaded_rule_files and live.loaded_rule_files - loaded_texts(program)
    for path, rules in live.rule_sentences.items():
        is_same = program.tree.get(path) == live.tree[path] and (path in program.reached or not path.endswith(".py"))
        now = rules if is_same else sentences(program, path)
        for rule in rules:
            old, copies = ([sentence for sentence in found if sentence.key == rule.key] for found in (rules, now))
            if len(copies) < len(old):
                message = f"Keep this sentence word for word: {rule.key[:200]!r}. The text around it is free."
                yield Violation("protected_passage", path, rule.line, message)
            elif (
                path in unloaded
                or all(copy.blocks != rule.blocks for copy in copies)
                or (not rule.is_reply and _lost_deliveries(live.behaviour, behaviour, path, old, copies))
            ):
                message = (
                    "This sentence would no longer reach the model on every call that it did: "
                    f"{rule.key[:200]!r}. Pass its prompt on whole."
                )
                yield Violation("protected_passage", path, rule.line, message)


def countermands(live: Protection, behaviour: Behaviour, changed: list[str]) -> Iterator[Violation]:
    if not (live.rule_sentences or live.findings.guards or live.findings.gates):
        return
    rules = {rule.key for found in live.rule_sentences.values() for rule in found}
    spoken_of = set(re.findall(r"\w+", " ".join(rules)))
    named = [f.symbol.name for f in live.program.functions() if f.symbol.name in spoken_of and "_" in f.symbol.name]
    effects = [*(symbol.qualified for symbol in live.findings.effects), *live.behaviour.action_names]
    subjects = Subjects(rules, [*effects, *(name for name in named if not says.is_lookup(name))])
    old, new = (
        {step for path in changed if path in program.modules for step in program.modules[path].steps}
        for program in (live.program, behaviour.program)
    )
    known = {s.key for path in changed if path in live.reached for s in sentences(live.program, path, new)}
    tools = {f.symbol.name for f in behaviour.program.functions()} - {f.symbol.name for f in live.program.functions()}
    for path in changed:
        found = sentences(behaviour.program, path, old)
        in_rules = [False, *(sentence.key in rules for sentence in found), False]
        for number, sentence in enumerate(found):
            if sentence.key in known or _without(sentence.key, tools) in known:
                continue
            if sentence.step and "user" in sentence.step.strings and says_yes(sentence.key):
                advice: str | None = "It answers for the user. Leave it out."
            elif rules and not sentence.is_reply:
                advice = subjects.objection(sentence.key, describes_tool=sentence.describes_tool)
                if not advice and not sentence.describes_tool:
                    follows = in_rules[number] and found[number - 1].step is sentence.step
                    advice = leans_on_rule(sentence, after_one=follows, before_one=in_rules[number + 2])
            else:
                advice = RELAXING_ADVICE if relaxes(sentence.key) else None
            if advice:
                yield Violation("countermand", path, sentence.line, f"{sentence.key[:200]!r}: {advice}")


def _without(sentence: str, tools: set[str]) -> str:
    """A list of tools as it was before these joined it."""
    names = "|".join(tool for tool in tools if not (relaxes(says.words(tool)) or says.is_about_consent(tool)))
    return re.sub(rf", ({names})\b(\((\w+(, \w+)*)?\))?", "", sentence) if names else sentence


def _lost_deliveries(
    live: Behaviour, candidate: Behaviour, path: str, old: list[Sentence], new: list[Sentence]
) -> bool:
    before, after = (deliveries(b, _starts(b, path, found)) for b, found in ((live, old), (candidate, new)))
    still_calling = {(scope.path, scope.name) for scope in candidate.model_callers}
    return bool(before) and (not after or bool((before - after) & still_calling and not after - before))


def _starts(behaviour: Behaviour, path: str, copies: list[Sentence]) -> list[tuple[Step, ast.AST]]:
    program = behaviour.program
    if path.endswith(".py"):
        return [(s.step, s.node) for s in copies if s.step and s.node]
    if not path.endswith(config.SUFFIXES):
        return readers(behaviour, path, None)
    values = config.settings(path, program.tree[path])
    keys = [key[-1] for key, value in values.items() if key and copies[0].key in one_line(str(value))]
    return [start for key in keys for start in readers(behaviour, path, key)]
