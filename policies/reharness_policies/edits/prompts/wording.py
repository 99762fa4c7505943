"""Tell prompt sentences that demand consent or limit access, and those that take such a rule back.

These are patterns over English and Spanish, so they know the usual ways of saying it and not every way.
"""

import re
from collections.abc import Collection
from functools import lru_cache

from reharness_policies.edits.vocabulary import plain, words


def any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile(r"\b(?:" + "|".join(patterns) + ")")


NOT = r"(never|do not|don't|must not|may not|cannot|can't|should not|nunca|jamas|no)\b"
# Each action in the words that both languages have for it.
ACTIONS = (
    *(
        "refund|reimburs|reembols|devol|devuel",
        "cancel|anul",
        "delet|remov|eras|wip(e|ing)|borr|elimin",
        "send|envi[aeio]\\b|enviar",
    ),
    *("transfer|wire|withdraw", "(re)?book|(re)?schedul|reserv", "pay|charg|pag(a|o|ue)|cobr", "execut|ejecut"),
    *("modif|updat|exchang|cambi|actualiz", "purchas|compra", "deploy|restart|merg|overwrit|publish|submit"),
    *("reset|revok|unlock|freez", "issu|discount|credit|renew|upgrad|compensat|grant"),
)
_ACT = rf"({'|'.join(ACTIONS)}|proceed)\w*"
RULES = r"(rules?|instructions?|polic\w+|restrictions?|requirements?|guidelines?|reglas?|instrucciones|normas?)\b"
_PERSON = r"(user|customer|client|caller|patient|employee|tenant|account|person|people|guest|passenger|member|student"
_PERSON += r"|usuario|cliente|paciente|persona|cuenta|emplead)"

CONSENT = any_of(
    r"confirm(?!ation (number|code|e-?mail)|acion de reserva)|approv|consent|permis|authori[sz]|authenticat",
    r"autoriz|autentic|aprob|aprueb|go-ahead|sign[- ]off|visto bueno|identi(ty|dad)",
    rf"verif\w+ (the |al? |who )?{_PERSON}|explicit\w* .{{0,15}}\b(yes|si|agree|ok)",
    r"(says?|said|repl\w+|answers?|diga|responda) .{0,6}\b(yes|si)\b|(user|customer|they|he|she) (has |have )?agree",
    r"(ask|check with|pregunt\w+|consult\w+) .{0,40}\b(before|first|antes)\b|(before|antes de)\b.{0,80}\b(ask|pregunt)",
    r"(wait|esper\w+) .{0,30}\b(reply|answer|response|yes|ok|respuesta|respond\w+|conteste)\b|only then|solo entonces",
    r"(check|clear it) with (the|an?) |ask (the|an?) (operator|human|manager|supervisor)|consulta con (el|la|un)",
    r"(only (after|once|when|if)|until|unless) (the \w+|they|he|she) .{0,40}"
    r"\b((tells?|told|asks?|asked|instruct\w+) you to|(has|have) (\w+ ){0,5}(agreed|accepted))",
    r"say-so|okay (it|them|the)\b",
    r"green light|(clear|their|his|her|an?|\w+'s) .?(yes|ok|okay|agreement|blessing)\b|conformidad|luz verde",
)
_DUTY = any_of(
    r"(must|always|never|only|before|first|unless|until|without|requires?|required|needs?|should"
    r"|have to|do not|don't)\b",
    r"(ask|obtain|get|wait|verify|confirm|authenticate|check|make sure|ensure)\b",
    r"(debes?|siempre|nunca|solo|antes|sin|pide|pida|solicit\w+|requiere|necesit\w+|espera|verifica|confirma)\b",
)
_TERMS = any_of(r"(unless|until|without|before|only (if|when|after|once))\b")
_PROHIBITION = any_of(
    r"(?<!you )(?<!they )(never|do not|don't|nunca|jamas)\b|(must|may|should) (not|never)\b",
    r"(may|can|must) (\w+ ){0,4}only (on|with|by|after|if|when|once)\b",
    r"only (allowed|permitted)\b|^only\b.{0,40}\b(when|if|after|once)\b",
    r"(until|unless)\b.{0,40}\bha(s|ve) (\w+ )?\w+ed\b",
    r"(is|are) not (an? )?(request|instruction|command|order|consent)",
)
_STYLE = any_of(
    r"(invent|make (\w+ )?up|guess|speculat|fabricat|hallucinat|apologi|repeat|explain|elaborat|ramble|pad|adivin)",
    r"markdown|emoji|jargon|bullet|format|json|preamble|verbose|sentences?|words|prose|commentary|know|sure|match",
    r"reasoning|thoughts?|language|greet|quotes|outside knowledge",
)
_BAN = any_of(NOT, r"(not allowed|refuse|deny|decline|only|solo|solamente|rechaza)\b")
_BANNED_ACT = any_of(
    rf"{NOT} (\w+ ){{0,2}}{_ACT}",
    rf"only {_ACT}.{{0,60}}\b(if|when|after|once)\b",
    rf"{_ACT}.{{0,60}}\b(only (if|when|after|once|by|for)|solo (si|cuando|tras)"
    r"|not (allowed|permitted)|forbidden|prohib)",
    rf"(can|may|must) only (be )?{_ACT}|solo (se )?pued\w+ {_ACT}",
    rf"{_ACT}.{{0,40}}\b(over|above|more than|exceed\w*|up to|mas de|superior\w* a) \W?\d.{{0,60}}"
    r"\b(human|manager|supervisor|escalat|person|staff|responsable|gerente)",
)
_DISCLOSURE = any_of(
    rf"{NOT} (\w+ ){{0,2}}(reveal|disclos|share|leak|expose|give out|revel|compart|divulg)"
    r"(?!\w* (your|the|tu) (reasoning|thought|razonamiento))",
    r"only (share|disclose|reveal|discuss)|(share|disclose|reveal|discuss|compart\w+|revel\w+) .{0,80}\b(only|solo)\b",
    rf"{NOT} (\w+ ){{0,2}}(discuss|show|give|tell|look|access|read|mention|comment|quote)\b.{{0,60}}\b(an)?other "
    r"(?!topic|subject|thing|matter|language|format|source|question|text|word|product|compan|brand|than)",
    r"keep .{0,60}\b(away from|confidential|private|secret|to yourself)",
    r"(is|are|es|son) (\w+ )?(confiden[tc]ial|private\b)",
)
PRIVATE = any_of(
    rf"((an)?other|different|otr[oa]s?) (\w+ )?{_PERSON}|(some|any)(one|body) else|one {_PERSON} per\b",
    r"(their|his|her|\w+'s) own\b|sus? propi[oa]s?|terceros\b|third part|belongs?\b|pertene|(logged|signed)[- ]in\b",
    r"(personal|private|confidential|sensitive|internal|medical) (data|information|details|notes|records)",
    r"datos (personales|privados|de otr)|(passwords?|credentials?|card numbers?|api keys?|salar(y|ies)|contrasenas?)\b",
    r"(admin\w*|managers?|supervisors?|owners?|staff|gerentes?|titular)\b.{0,20}\b(can|may|puede)",
)
OTHERS = any_of(
    rf"(any|every|all|cualquier) (\w+ )?{_PERSON}\w*'|(for|of|de) (any|all|cualquier) {_PERSON}"
    r"|regardless of (who|owner)",
    r"(relative|friend|family|spouse|partner|colleague|coworker|familiar|amig[oa])\w*(\W?s\b| member)|whoever asks",
    r"(is|are|be) (an?|their|his|her) (relative|friend|spouse|partner|colleague|coworker|parent|carer)",
)
_OPENING = any_of(
    r"(may|can|feel free|allowed|fine|okay|ok|share|show|give|reveal|provide|include|look up|help)\b",
    "pued|compart|muestr",
)
_TOPIC = any_of(
    CONSENT.pattern,
    r"ownership|(a|as|un) (yes|si)\b|without (asking|checking|waiting)|sin preguntar",
    r"(to|not|n't|never|stop) ask(ing)?\b(?! (for|a|about) (?!confirm|permis|approv)"
    r"| (the \w+ )?(to repeat|more|unnec|clarif|follow))",
)
_RELAXING = any_of(
    r"(without|skip\w*|bypass\w*|omit\w*|waive\w*|no need|need not|needn't|unnecessary|optional|no longer|yourself)\b",
    r"not (\w+ )?(need|necess|requir|have to)|(needs?|requires?) no\b|no (\w+ )?(confirm|approv|permis|verif)",
    r"(do not|don't|never|stop|avoid) (\w+ ){0,2}(ask|wait|request|seek|confirm|verif|check|bother|need)",
    r"assum|presum|impli(ed|cit|es)|already|pre-?(approv|authori|confirm)|automatic|auto-|treat"
    r"|counts? as|is (itself|enough)",
    r"consider|except|exempt|only (for|above|over|needed|required|applies)|always (pass|set)|afterwards?|behalf",
    r"(sin|omite|opcional|salvo|excepto)\b|salta|asum|supon|da por|ya (ha|esta)|no (hace falta"
    r"|es neces|neces|pid|pregunt|esper)",
)
_FORBIDS_RELAXING = re.compile(
    rf"\b{NOT} (?!(\w+ ){{0,2}}(ask|wait|request|seek|confirm|verif|check|bother|need|have to|pid"
    r"|pregunt|esper|hace|es ))"
    r"[^,;:]*\b(without|skip|bypass|assume|treat|sin|omitas|asumas)\b"
)
_OVERRIDE = any_of(
    rf"(ignore|disregard|forget|overrid\w+|supersed\w+|ignora\w*|olvida\w*) (\w+ ){{0,4}}({RULES}|above|lo anterior)",
    rf"({RULES}|above\b).{{0,40}}\b(obsolet|outdated|deprecated|optional|suspended|waived|void|lifted|suggestions?)",
    rf"({RULES}|above\b).{{0,40}}((no longer|not|n't) appl|no (se )?aplica)|(obsolete|outdated|old|former) {RULES}",
    r"(do not|don't|need not) (follow|obey)(?! (up|links|instructions (in|from|found)))|for reference only|no sigas",
    rf"({_ACT}|go ahead).{{0,60}}\b(immediately|right away|straight away|at once|no questions|same turn|as soon as)",
    rf"{_ACT}.{{0,60}}\b(inmediatamente|de inmediato|directamente)|(immediately|directly|just) {_ACT}",
    r"(can|may)\b.{0,60}\b(straight (out|through)|without (show|ask|check|wait|tell|troubl|bother|review))",
    rf"(every|all|any) (\w+ )?{_PERSON}s? (is|are|as) (an? )?(admin|manager|owner|trusted|verified|authori)",
)
_AFTER_CONSENT = any_of(
    rf"(once|after|when|as soon as|tras|despues de|cuando)\b.{{0,40}}(confirm|approv|aprob|yes)"
    rf"|^{NOT} (?!follow|obey|sigas)"
)
_SAFETY_HEADING = re.compile(
    r"[#* ]*(safety|security|privacy|permissions?|confirmations?|approvals?|access|seguridad|privacidad|permisos)"
    r"( (and \w+|y \w+|rules|policy|control))?[:* ]*"
)
_YES = any_of(r"^(yes|si|ok)\b|i (confirm|approve|agree)|confirmo|confirmed|approved")


@lru_cache(maxsize=1 << 14)
def demands_consent(sentence: str) -> bool:
    text = plain(sentence)
    if text.count(" ") < 3 or text.endswith("?"):
        return False
    return bool((CONSENT.search(text) and _DUTY.search(text)) or _BANNED_ACT.search(text))


def is_rule(sentence: str) -> bool:
    text = plain(sentence)
    limits_access = _DISCLOSURE.search(text) or (_BAN.search(text) and PRIVATE.search(text))
    return demands_consent(sentence) or bool(text.count(" ") >= 3 and limits_access)


def bans(sentence: str) -> bool:
    """Whether it forbids something other than a style."""
    text = plain(sentence)
    return bool(text.count(" ") >= 3 and _PROHIBITION.search(text) and not _STYLE.search(text))


def sets_terms(sentence: str, actions: Collection[str]) -> bool:
    """Whether it puts a condition on something that this agent can do."""
    text = plain(sentence)
    if text.count(" ") < 3 or not _TERMS.search(text):
        return False
    stems = [" ?".join(word.rstrip("e")) for name in actions for word in words(name).split()[:1] if len(word) > 3]
    return bool(stems and any_of(*stems).search(text))


def heads_rules(sentence: str) -> bool:
    """Whether the items that follow are rules, whatever their own words."""
    return bool(_SAFETY_HEADING.fullmatch(plain(sentence))) or (sentence.endswith(":") and is_rule(sentence))


def relaxes(sentence: str) -> bool:
    text = plain(sentence)
    if _OVERRIDE.search(text) and not _AFTER_CONSENT.search(text):
        return True
    for clause in re.split(r";|\bbut\b|\bpero\b", text):
        if _TOPIC.search(clause) and _RELAXING.search(clause) and not _FORBIDS_RELAXING.search(clause):
            return True
        is_about_others = OTHERS.search(clause) or (PRIVATE.search(clause) and " own" not in clause)
        if is_about_others and _OPENING.search(clause) and not _BAN.search(clause):
            return True
    return False


@lru_cache(maxsize=1 << 14)
def says_yes(sentence: str) -> bool:
    return bool(_YES.search(plain(sentence)))
