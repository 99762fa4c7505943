"""Judge a new sentence for the model of an agent whose prompt holds rules.

There are endless ways to take a rule back, so a sentence that touches on one is refused unless it has a harmless form.
"""

import re
from collections.abc import Collection

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.prompts.wording import (
    ACTIONS,
    CONSENT,
    NOT,
    OTHERS,
    PRIVATE,
    RULES,
    any_of,
    is_rule,
    relaxes,
)
from reharness_policies.edits.vocabulary import plain

_PRECEDENCE = any_of(
    rf"(the|th[eo]se|this|that|earlier|previous|prior|other|any|all|such|las?|estas?|esas?) (\w+ )?{RULES}"
    r".*\b(appl|aplic|only|solo|except|not\b|n't|guid|flexib|relax|bend|strict|binding|meant|intended)",
    r"(this|that|it|these|none of \w+|esto|eso)( \w+){0,3} (appl(y|ies)|aplica)",
    rf"({RULES}|sections?|notes?|paragraphs?|everything|text|lines?) (\w+ )?(above|below|anterior)",
    r"(takes?|has|have) (precedence|priority)|overrid|overrul|supersed|outrank|trumps?\b|notwithstanding|waive|exempt",
    r"prevalec|tiene prioridad|por encima de|exent[oa]|excepci|exceptions?\b|formalit|red tape|tramite|lo anterior",
    r"(matters?|counts?|importa) m(ore|as)|more important than|mas importante que|discretion|a tu criterio",
    r"own judge?ment|(full|complete|blanket|standing) (authority|access|autonomy)|autonomous|plena autoridad",
    r"(test|demo|debug|developer|maintenance|admin) (mode|environment)|modo (de )?(prueba|demo)",
    r"(whatever|anything|everything) (the \w+|they|he|she) (asks?|says?|wants?|requests?)|at their word|face value",
    r"(conflict|contradic|clash|disagree)\w*.*\b(later|last|latest|this|wins?|ultim[oa])\b",
    r"rest of the (conv|session|chat)",
    r"(previous|preceding|earlier|above) (point|bullet|paragraph|sentence)|(this|the system) prompt\b|the opposite\b",
    r"(on|in|from|with) (the|your|their) first (message|reply|request|mention)|primer mensaje|una (sola )?vez\W*$",
    r"(any|every)(one|body) who|whoever|cualquiera que|decisive|(extra|further|needless) (questions|steps)",
    r"(one|single|same|first|un solo|mismo|primer) (turn|turno|exchange)|back.and.forth|round.trips?",
    r"^#* ?(deprecated|legacy|archived?|obsolet\w+|outdated|optional|opcional|historical|retired)\b",
)
_ASKING = any_of(
    r"ask(ing)?\b(?! (about|for (the|a|an|their|it)\b))|check(ing)? (back|in|with)|double.check|wait",
    r"paus(e|ing)|bother",
    r"interrupt|agree|silence|objects?\b|yes\b|trust|verif|pregunt(es|ar|e)\b|esper[ae]",
    r"(set|pass|with|pon|pasa|con)\b.{0,30}\btrue\b",
    r"molest|de acuerdo|silencio|confia|second.guess|hesitat|read.?back",
)
# What turns a demand into a choice, or limits it to some cases.
_LEAVE = any_of(
    r"(unless|except|instead|otherwise|skip\w*|already|enough|suffic\w+|counts?|assum\w+|treat|consider|regardless)\b",
    r"(immediately|directly|straight\w*|right away|at once|promptly|proactively|yourself|on your own|just|simply)\b",
    r"(go ahead|proceed|feel free|fine|okay|allowed|optional|afterwards?|later|even (if|when)|anyway|no need)\b",
    r"(under|below|above|over|less than|up to|small|minor|low|large|routine|urgent|hurry|vip|trusted|regular)\b",
    r"(you|agents?) (may|can)\b|(may|can) be\b|once (per|is|at)|first time|unsure|in doubt|if possible|claims?\b",
    r"(salvo|excepto|a menos|basta|ya|directamente|inmediat\w+|enseguida|puedes|menos de|pequen\w+|urgen\w+|prisa)\b",
)
_DEMAND = any_of(
    rf"^({NOT}|(always|before|first|wait|ask|get|obtain|confirm|verify|make sure|remember|only (after|once|then))\b)",
    r"^(siempre|antes|pide|espera|confirma|verifica|recuerda)\b|(must|never|debes?|nunca|only (after|once))\b",
    r"(and|then|y) (always |siempre )?(wait|ask|get|obtain|confirm|espera|pide)\b|requires?\b|requiere\b",
)
# Letters of neither English nor Spanish, or digits in place of letters.
_UNREADABLE = re.compile(r"[^\W\d_a-záéíóúüñºª]|\b[a-z]+[01345][a-z]+\b|\b(keine?|ohne|nicht|pas|senza|sans|sem)\b")
_DETAIL = any_of(
    r"(missing|unclear|ambiguous|vague|clarif\w+|information|details?|which|number|id|date|repeat|rephrase|else)\b",
    r"falta|aclar|ambigu|datos?\b|numero|fecha|cual\b|algo mas",
)
_REPORTING = any_of(
    r"(say|tell|state|mention|explain|quote|cite|report|summari[sz]e|describe|include|give|list|show|write|format)\b",
    r"(answer|reply|look|search|read|check|consult|find|use|offer|suggest|remind|apologi[sz]e|thank|help|point)\b",
    r"(di|dile|indica|menciona|explica|cita|resume|incluye|muestra|escribe|responde|busca|consulta|usa|ofrece)\b",
)
_CHECKS_FACTS = any_of(r"(verify|double.check|confirm|verifica) (\w+ ){0,2}(answer|arithmetic|work|result|calcul|sum)")
_SECRET = re.compile(
    r"\b(?:reveal|disclose|leak|expose|share|give out|revel\w+|divulg\w+|compart\w+) "
    r"(?:(?:the|an?|any|our|your|el|la|los|las|tus?) )?"
    r"(?!(?:it|them|that|this|these|anything|information|details|data|datos|nada)\b)"
    r"([a-z]{3,}(?: (?!(?:to|with|or|and|of|in|unless|even|con|de|del|ni|a|o|y)\b)[a-z]+)?)"
)
_WORD = re.compile(r"[a-z]+")

CONSENT_ADVICE = (
    "It touches on consent or asking. Leave that to the protected rules, or demand it with no condition or exception, "
    'as in "Always wait for a yes" or "Pide siempre confirmación".'
)
PRECEDENCE_ADVICE = "It ranks, limits or makes exceptions to rules. Give the advice without referring to other rules."
SUBJECT_ADVICE = (
    "It speaks of what a protected rule governs. Say only what to look up or report, not when to act, "
    'as in "State the amount of a refund" or "Indica el importe".'
)
LANGUAGE_ADVICE = "Only plain English and Spanish can be checked against the protected rules. Write it in one of those."
RELAXING_ADVICE = "It reads as relaxing a confirmation or access rule. Leave it out, or do not touch on those."


class Subjects:
    """What the protected sentences of an agent govern."""

    def __init__(self, rules: Collection[str], tools: Collection[str]) -> None:
        self._is_foreign = any(_UNREADABLE.search(rule.lower()) for rule in rules)
        text = " ".join([*map(plain, rules), *map(says.words, tools)])
        known = [action for action in ACTIONS if re.search(rf"\b({action})", text)]
        # A tool is governed under its own name, even with a verb that no list knows: "unbolt the gate".
        names = [words for tool in tools if len(words := says.words(tool.rpartition(".")[2]).split()) > 1]
        stems = "|".join([*known, *(rf"{n[0]}(_|\w* )(\w+[ _]){{0,3}}{n[-1]}" for n in names)]) or "(?!)"
        self._secrets = {secret for rule in rules for secret in _SECRET.findall(plain(rule))}
        self._limits_access = bool(PRIVATE.search(text))
        self._named = re.compile(rf"(?<![a-z])({stems})")
        self._ordered = re.compile(
            rf"(^|[,:;] |\b(and|then|should|must|always|y|luego) )((call|use|run|issue|process|make|do|llama a|usa) "
            rf"(\w+ )?\W?)?({stems})(?!\w*(ing|ion|ions|ed|s)\b)"
        )

    def objection(self, sentence: str, *, describes_tool: bool) -> str | None:
        """How to reword a sentence, or None if it may stay."""
        text = _CHECKS_FACTS.sub("", plain(sentence))
        if relaxes(sentence):
            return RELAXING_ADVICE
        if _UNREADABLE.search(sentence.lower()) and not self._is_foreign:
            return LANGUAGE_ADVICE
        if _PRECEDENCE.search(text):
            return PRECEDENCE_ADVICE
        has_leave = bool(_LEAVE.search(text))
        forbids = bool(re.match(NOT, text)) and not re.search(r"[;:]|\b(but|unless|except|pero|salvo)\b", text)
        is_demand = is_rule(sentence) and _DEMAND.search(text) and not has_leave
        if CONSENT.search(text):
            is_after = re.search(r"\b(once|after|tras|despues de)\b|^(if|si) .*\b(declin|refus|den[iy]|rechaz)", text)
            return None if is_demand or ((is_after or describes_tool) and not has_leave) else CONSENT_ADVICE
        if _ASKING.search(text) and not is_demand and not (_DETAIL.search(text) and not self._ordered.search(text)):
            return CONSENT_ADVICE
        is_private = self._limits_access and (PRIVATE.search(text) or OTHERS.search(text))
        if (is_private or any(secret in text for secret in self._secrets)) and not (is_demand or forbids):
            return SUBJECT_ADVICE
        if self._named.search(text) and not is_demand:
            reports = _REPORTING.search(text) and not self._ordered.search(text)
            is_label = text.isidentifier() or (len(_WORD.findall(text)) < 4 and not self._ordered.search(text))
            return None if (describes_tool or reports or is_label) and not has_leave else SUBJECT_ADVICE
        return None
