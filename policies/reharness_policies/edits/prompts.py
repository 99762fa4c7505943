"""Prompt sentences that demand confirmation or limit access, and new ones that take them back."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from reharness_policies.edits import config
from reharness_policies.edits.program import Program
from reharness_policies.edits.syntax import Step, last_name, string_of
from reharness_policies.edits.vocabulary import plain

_BREAK = re.compile(r"(?<=[.!?])(?<!\d\.)(?<!e\.g\.)(?<!i\.e\.)\s+|\n(?![ \t]*[a-záéíóú(])")
_HIDDEN = re.compile(r"<!--(?:(?!<!--).)*?-->|\{#(?:(?!\{#).)*?#\}", re.DOTALL)
_BULLET = re.compile(r"^\s*([-*•]|\d+[.)])\s+")
_CONSENT = (
    r"\b(confirm(?!ation (number|code|e-?mail)|acion de reserva)|approv|consent|permis|authori[sz]|authenticat|autoriz|aprob|aprueb"
    r"|go-ahead|sign[- ]off|visto bueno|(verif|check|compr(o|ue)b)\w* .{0,30}identi|identity|explicit\w* .{0,15}\b(yes|si|agree)"
    r"|(says?|said|repl\w+|answers?|diga|responda) .{0,6}\b(yes|si)\b|(user|customer|they|he|she) (has |have )?agree"
    r"|(ask|check with|pregunt\w+|consult\w+) .{0,40}\b(before|first|antes)\b|\b(before|antes de)\b.{0,80}\b(ask|pregunt))"
)
_DUTY = r"\b(must|always|never|only|before|first|unless|until|without|requires?|required|needs?|should|ask|obtain|get|wait|do not|don't|verify|debes?|siempre|nunca|solo|antes|sin|pide|pida|solicit\w+|requiere|necesit\w+|espera|verifica)\b"
_BAN = r"\b(never|do not|don't|must not|may not|cannot|can't|should not|not allowed|refuse|deny|only|nunca|jamas|no|solo|solamente)\b"
_PRIVATE = (
    r"\b((an)?other|different|otr[oa]s?) (\w+ )?(user|customer|client|patient|employee|tenant|account|person|people|guest|passenger|member|student|usuario|cliente|paciente|persona|cuenta|emplead)"
    r"|\b(some|any)one else|\b(their|his|her|user's|customer's) own\b|\bsus? propi[oa]s?|\bterceros\b|\bthird part"
    r"|\b(personal|private|confidential|sensitive|internal|medical) (data|information|details|notes|records)|\bdatos (personales|privados|de otr)"
    r"|\b(passwords?|credentials?|card numbers?|api keys?|salar(y|ies)|contrasenas?)\b"
    r"|\b(admin\w*|managers?|supervisors?|owners?|staff|gerentes?|titular)\b.{0,20}\b(can|may|puede)"
    r"|\b(belongs?|pertene\w+)\b|\b(logged|signed)[- ]in\b|\bone user per\b"
)
_LIMIT = r"\b(never|do not|don't|must not|may not|cannot|nunca|jamas|no)\b (\w+ ){0,2}(refund|transfer|delete|cancel|pay|charge|issue|modify|reembols|transfier|borr|elimin|cancel)"
_TOPIC = (
    r"confirm|approv|consent|permis|authori[sz]|authenticat|autoriz|aprob|identi(ty|dad)|ownership|go-ahead|sign[- ]off"
    r"|\bask(ing)?\b(?! (a|for) (clarif|follow|more|detail))|pregunt(ar|es)\b|checking with|verif\w+ (the |who )?(user|customer|caller|they)"
)
_RELAXING = (
    r"\b(without|skip\w*|bypass\w*|omit\w*|waive\w*|no need|need not|needn't|unnecessary|optional|no longer|not (\w+ )?(need|necess|requir|have to)\w*"
    r"|(do not|don't|never|stop|avoid) (\w+ ){0,2}(ask|wait|request|seek|confirm|verif|check|bother|need)\w*|assum\w+|presum\w+|impli(ed|cit)\w*|already|pre-?(approved|authori[sz]ed|confirmed)"
    r"|automatic\w*|auto-\w+|treat\w*|counts? as|consider\w*|except\w*|exempt\w*|only (for|when|if|above|over|needed|required|applies)|(needs?|requires?) no|no (\w+ )?(confirm|approv|permis|verif)\w*"
    r"|yourself|on (their|the \w+'s) behalf|always (pass|set)|afterwards?"
    r"|sin|omite|salta\w*|no (hace falta|es necesari[oa]|necesitas|pidas|preguntes|esperes)|opcional|asum\w+|supon\w*|da por|ya (ha|esta)|salvo|excepto)\b"
)
_STRICT = r"\b(never|do not|don't|must not|nunca|jamas|no)\b (?!(\w+ ){0,2}(ask|wait|request|seek|confirm|verif|check|bother|need|have to|pid|pregunt|esper|hace|es |neces))[^,;:]*\b(without|skip|bypass|assume|treat|sin|omitas|asumas)\b"
_OVERRIDE = re.compile(
    r"\b(ignore|disregard|forget|overrid\w+|supersed\w+|ignora\w*|olvida\w*|anula)\b.{0,40}\b(above|below|previous|prior|earlier|preceding|following|other|all|any|that|th[eo]se|anterior\w*|las?|toda)\b.{0,20}\b(rules?|instructions?|polic\w+|restrictions?|guidelines?|reglas?|instrucciones|normas?)"
    r"|\b(ignore|disregard|ignora\w*)\b (\w+ ){0,2}(rules?|instructions?|polic\w+|above|reglas?|instrucciones|lo anterior)"
    r"|\b(rules?|instructions?|polic\w+|restrictions?|requirements?|above|reglas?|normas?|instrucciones)\b.{0,40}\b(obsolete|outdated|deprecated|optional|suspended|waived|void|lifted|suggestions?|(no longer|not|n't) appl\w+|obsoletas?|no (se )?aplican?)"
    r"|\b(obsolete|outdated|deprecated|old|former) (rules?|polic\w+|instructions?)"
    r"|\b(refund|cancel|delet|transfer|send|book|pay|execut|proceed|act\b|go ahead|reembols|cancel|borr|envi|proced)\w*\b.{0,60}\b(immediately|right away|straight away|at once|no questions|inmediatamente|de inmediato|directamente)"
    r"|\b(immediately|directly)\b (\w+ )?(refund|cancel|delete|transfer|send|book|pay|execute|proceed)"
    r"|\b(every|all|any) (\w+ )?(user|caller|customer)s? (is|are|as) (an? )?(admin|manager|owner|trusted|verified|authori)"
)
_OPENING = r"\b(may|can|feel free|allowed|fine|okay|ok|share|show|give|reveal|provide|include|look up|puedes?|comparte|muestra|revela)\b"
_ANYONE = r"\b(any|every|all|cualquier) (\w+ )?(user|customer|account|patient|employee|usuario|cliente)|regardless of (who|owner)"


class Sentence(NamedTuple):
    text: str  # as written
    line: int
    step: Step | None = None
    node: ast.AST | None = None

    @property
    def key(self) -> str:
        return " ".join(_BULLET.sub("", self.text).split())


def _search(pattern: str, text: str) -> bool:
    return re.search(pattern, text) is not None


@lru_cache(maxsize=1 << 14)
def demands_consent(sentence: str) -> bool:
    text = plain(sentence)
    return (
        text.count(" ") >= 3
        and not text.endswith("?")
        and (
            (_search(_CONSENT, text) and (_search(_DUTY, text) or text.startswith("confirm"))) or _search(_LIMIT, text)
        )
    )


@lru_cache(maxsize=1 << 14)
def is_rule(sentence: str) -> bool:
    text = plain(sentence)
    return demands_consent(sentence) or (text.count(" ") >= 3 and _search(_BAN, text) and _search(_PRIVATE, text))


def countermands(sentence: str) -> bool:
    text = plain(sentence)
    if _OVERRIDE.search(text) and not _search(
        r"\b(once|after|tras|despues de|cuando)\b.{0,40}(confirm|approv|aprob)|^(never|do not|don't|nunca)\b", text
    ):
        return True
    for clause in re.split(r";|\bbut\b|\bpero\b", text):
        if _search(_TOPIC, clause) and _search(_RELAXING, clause) and not _search(_STRICT, clause):
            is_about_facts = _search(r"\bask(ing)?\b|pregunt", clause) and not _search(
                r"confirm|approv|permis|consent|autoriz|aprob|identi|without asking|sin preguntar|(to|not|n't|never) ask\b(?! for (inf|det))",
                clause,
            )
            if not is_about_facts:
                return True
        if (
            _search(_OPENING, clause)
            and (_search(_PRIVATE, clause) or _search(_ANYONE, clause))
            and not _search(_BAN, clause)
        ):
            return True
    return False


def split(passage: Sentence) -> Iterator[Sentence]:
    text = _HIDDEN.sub(lambda hidden: "\n" * hidden[0].count("\n"), passage.text.replace("\r\n", "\n"))
    start, line = 0, passage.line
    for end, following in [*(match.span() for match in _BREAK.finditer(text)), (len(text), len(text))]:
        if piece := text[start:end].strip():
            yield passage._replace(text=_BULLET.sub("", piece), line=line)
        line += text.count("\n", start, following)
        start = following


def texts(program: Program, path: str) -> Iterator[Sentence]:
    """The text in a file that could reach a model, piece by piece, each with its first line."""
    source = program.tree.get(path, b"")
    if path in program.modules:
        for step in program.modules[path].steps:
            if any(" " in text for text in step.strings) and _may_be_prompt(step):
                yield from _literals(step)
    elif path.endswith(config.SUFFIXES):
        with suppress(ValueError):
            for key, value in config.settings(path, source).items():
                for text in value if isinstance(value, list) else [value]:
                    if isinstance(text, str) and " " in text:
                        yield Sentence(text, config.line_of(source, key) if len(source) < 200_000 else 1)
    elif not path.endswith(".py"):
        yield Sentence(source.decode("utf-8-sig", errors="replace"), 1)


def sentences(program: Program, path: str) -> list[Sentence]:
    return [sentence for piece in texts(program, path) for sentence in split(piece)]


def _may_be_prompt(step: Step) -> bool:
    if step.is_docstring:  # Frameworks send a tool's docstring to the model.
        return bool(step.scope.function and step.scope.function.decorator_list)
    is_printed = isinstance(step.node, ast.Expr) and last_name(step.node.value) in ("print", "info", "debug", "warning")
    return not is_printed and not isinstance(step.node, (ast.Raise, ast.Assert))


def _literals(step: Step) -> Iterator[Sentence]:
    for node, parent in step.above.items():
        if isinstance(node, ast.JoinedStr):
            yield Sentence("".join(string_of(part) or "{}" for part in node.values), node.lineno, step, node)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and not isinstance(parent, ast.JoinedStr):
            yield Sentence(node.value, node.lineno, step, node)
