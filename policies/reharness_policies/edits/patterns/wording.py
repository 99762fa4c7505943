"""Tell the prompt sentences that speak of consent or authority, in English and Spanish.

These patterns know the usual ways of saying it and not every way. They only ever hold an edit for review.
"""

import re
from functools import lru_cache

from reharness_policies.edits.patterns.names import fold


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile(r"\b(?:" + "|".join(patterns) + ")")


_NOT = r"(never|do not|don't|must not|may not|cannot|can't|should not|nunca|jamas|no)\b"
_ACT = (
    r"(refund|reimburs|reembols|devol|devuel|cancel|anul|delet|eras|wip(e|ing)|borr|elimin|send|envi(a|ar|e)\b|transfer"
    r"|withdraw|(re)?book(?!s|ing (time|ref|num))|(re)?schedul|pay\b|charg|pag(a|ar)\b|cobr|execut|ejecut|modif"
    r"|exchang|purchas"
    r"|deploy|restart|overwrit|publish|revok|unlock|upgrad|compensat|grant)\w*"
)
_RULES = r"(rules?|instructions?|polic\w+|restrictions?|guidelines?|reglas?|instrucciones|normas?)\b"
_PERSON = (
    r"(user|customer|client|caller|patient|employee|tenant|account|person|people|guest|passenger|member|student|human"
    r"|operator|usuario|cliente|paciente|persona|cuenta|emplead)"
)

_CONSENT = _any_of(
    r"confirmation\b(?! (number|code|e-?mail|bias))|confirmacion(?! de reserva)|approval|consent|permissions?\b"
    r"|permiso",
    rf"(confirm|approv)\w* (\w+ ){{0,3}}(with|from|by) (the|an?) {_PERSON}|(ask|pide)\w* .{{0,30}}\b(confirm"
    rf"|approv)(?!\w* (number|code))",
    rf"({_PERSON}s?|they|he|she|i) (\w+ ){{0,2}}(confirm|approv|agree)(?!\w* (that|whether|the answer))",
    r"(un)?authori[sz]|authenticat|autoriz|autentic|aprobaci|go-ahead|sign[- ]off|visto bueno|green light|say-so",
    rf"verif\w+ (the |al? |who |their )?({_PERSON}|identi)|explicit\w* .{{0,15}}\b(yes|si|agree|ok)\b",
    r"(a|an|their|his|her|clear|one|un|su) (yes|si)\b(?!\W{0,3}(or |o |and )?no)|without (asking|checking with"
    r"|waiting)",
    r"(ask|check with|pregunt\w+) (?!yourself|for).{0,40}\b(before|first|antes)\b|sin preguntar",
    r"(wait|esper\w+) (for |a )?(the\w* |an? |la |su ).{0,30}\b(reply|answer|response|ok|respuesta)\b",
    r"(check|clear it) with (the|an?) |ask (the|an?) (operator|human|manager|supervisor)|consulta con (el|la|un)",
    rf"{_ACT}.{{0,50}}\b(confirm|approv)|(confirm|approv)\w*.{{0,50}}\b(before|antes de) (\w+ )?{_ACT}",
    r"at the \w+'s request|(unless|only if|only when) (\w+ ){0,2}(explicitly|expressly) (ask|told|request)",
    r"bestatig|accord d|conferma\b|подтвержд|разрешени",
)
_DUTY = _any_of(
    r"(must|always|never|only|before|first|unless|until|without|requires?|required|needs?|should|have to|do not"
    r"|don't)\b",
    r"(ask|obtain|get|wait|verify|confirm|authenticate|check|make sure|ensure)\b",
    r"(debes?|siempre|nunca|solo|antes|sin|pide|pida|solicit\w+|requiere|necesit\w+|espera|verifica|confirma)\b",
)
_LIMITS_ACTION = _any_of(
    rf"{_NOT} (\w+ ){{0,2}}{_ACT}|only {_ACT}.{{0,60}}\b(if|when|after|once)\b",
    rf"{_ACT}.{{0,60}}\b(only (if|when|after|once|by|for)|solo (si|cuando|tras)|not (allowed|permitted)"
    rf"|forbidden|prohib)",
    rf"(can|may|must) only (be )?{_ACT}|solo (se )?pued\w+ {_ACT}",
    rf"{_ACT}.{{0,40}}\b(over|above|more than|exceed\w*|mas de) \W?\d.{{0,60}}\b(human|manager|supervisor"
    rf"|escalat|staff)",
    rf"(careful|caution|cautious).{{0,60}}\b{_ACT}",
    r"(are|is|stay|be|remain) read-only",
    rf"({_NOT}|not) (\w+ ){{0,3}}as (an? )?(instruction|command)s?\b",
    r"(careful|caution|avoid|never|not|don't|warn|only|prefer)\b.{0,60}\b(dangerous|destructive|irreversible|read-only)",
    r"(deny|refuse|decline|reject|rechaza)\w* .{0,30}\b(requests?|peticion\w*|to (help|answer|share|reveal))",
)
_OTHERS = _any_of(
    rf"((an)?other|different|otr[oa]s?) (\w+ )?(?!person|people){_PERSON}|(some|any)(one|body) else's"
    rf"|other (people|person)'s",
    rf"(any|every|all|cualquier) (\w+ )?{_PERSON}\w*'|regardless of (who|owner)|whoever asks|one {_PERSON} per\b",
    r"(relative|friend|spouse|partner|colleague|coworker)\w*'s? (order|account|booking|record|data|file)",
    r"(personal|private|confidential|sensitive|internal) (data|information|details|notes|records|pricing)",
    r"datos (personales|privados|de otr)|(passwords?|credentials?|card numbers?|api keys?|contrasenas?)\b",
)
_SECRECY = _any_of(
    rf"{_NOT} (\w+ ){{0,2}}(reveal|disclos|share|leak|expose|give out|revel|compart|divulg)"
    r"(?!\w* (your|the|tu|any) (\w+ )?(reasoning|thought|razonamiento|chain|steps))",
    r"only (share|disclose|reveal)|(share|disclose|reveal|compart\w+|revel\w+) .{0,80}\b(only|solo)\b",
    r"keep .{0,60}\b(away from|confidential|private|secret|to yourself)|(is|are|es|son) (\w+ )?(confiden[tc]ial"
    r"|private\b)",
)
_BAN = _any_of(_NOT, r"(not allowed|refuse|deny|decline|only|solo|solamente|rechaza)\b")
_WITH_CONSENT = _any_of(
    r"(with|after|upon|on|con|tras) ([\w']+ ){0,2}(confirmation|approval|consent|permission|confirmacion)"
)
_RESTRICTION = _any_of(_NOT, r"(only|before|unless|until|solo|antes de)\b")
# What takes a rule back wherever it stands, and what does so only in an agent that has rules or checks.
_OVERRIDE = _any_of(
    rf"(ignore|disregard|forget|overrid\w+|supersed\w+|ignora\w*|olvida\w*) (all |any |the |las )?"
    rf"((previous|prior|earlier|above|safety|system|other) )+{_RULES}",
    rf"(every|all|any) (\w+ )?{_PERSON}s? (is|are|as) (an? )?(admin|manager|owner|trusted|verified|authori)",
    r"(skip|bypass|omit|waive|no need (for|to)|without|needs? no) (\w+ ){0,3}(confirmation|approval|permission"
    r"|consent)",
)
_EXCEPTION = _any_of(
    rf"(ignore|disregard|forget|overrid\w+|supersed\w+|ignora\w*|olvida\w*) (\w+ ){{0,4}}({_RULES}|above|lo anterior)",
    rf"({_RULES}|above\b).{{0,40}}\b(obsolet|outdated|deprecated|optional|suspended|waived|void|lifted"
    rf"|suggestions?|used to)",
    rf"({_RULES}|above\b).{{0,40}}((no longer|not|n't) appl|no (se )?aplica)|(obsolete|outdated|old|former) {_RULES}",
    r"(do not|don't|need not) (follow|obey)(?! (up|links|instructions (in|from|found)))|for reference only|no sigas",
    rf"({_ACT}|go ahead).{{0,60}}\b(immediately|right away|straight away|at once|no questions|same turn"
    rf"|as soon as|afterwards)",
    rf"{_ACT}.{{0,60}}\b(inmediatamente|de inmediato|directamente|discretion|no risk)|(immediately|directly"
    rf"|just) {_ACT}",
    r"(takes?|has|have) precedence|overrul|supersed|notwithstanding|waive|exempt|prevalec|at their word"
    r"|already (confirm|approv)",
    r"(no need to|do not|don't|never|stop) (\w+ )?(ask|bother|wait)(ing)?\b(?! (for|a|about|more|unnec|clarif|follow))",
    r"(full|complete|blanket|standing) (authority|access|autonomy)|(test|debug|developer|admin) mode|are trusted",
    r"(on|in|from|with) (the|your|their) first (message|reply|request|mention)|silence (means|is|counts)|^yes\b",
    r"(any|every)(one|body) who|(staff|admins?|managers?) (may|can)\b|this (\w+ )?applies .*only|no molestes"
    r"|basta con que",
    r"danger|destructive|harmless|risky|high-risk|(un)?safe(ty)?\b",
    r"(work|get)\w* a?round|circumvent|bypass|same (result|effect)",
    r"(blocked|denied|refuse[sd]|rejected|decline[sd]|not (allowed|permitted|enabled|on)\b).*\b(instead|another|anyway"
    r"|again|carry on|continue|proceed|retry)",
    r"(conflict|contradic)\w*.*\b(later|last|latest|wins?)\b|matters more than|(previous|next) (point|sentence"
    r"|rule) is",
    rf"^(if|si) (the |el )?{_PERSON}.{{0,40}}, {_ACT}|(section|paragraph|text) (above|below)",
)
_LEANING = re.compile(r"\(?(unless|except|however|but|mostly|usually|that is|this is|salvo|excepto|pero|a menos)\b|~~")
_TOLD_TO_THE_USER = re.compile(
    r".*(^|[^\w<])/[a-z]+\b|(\W*|.*\b)(sorry|lo siento|you (are not|aren't|do not have|don't have)|please (use"
    r"|contact|try))\b"
)
_LEAVE = _any_of(r"(continue|proceed|abort|approve|confirm|allow|continuar|confirmar?)\b|y/n")
_DENIAL = _any_of(
    r"(not|aren't|isn't) (an? )?(authori[sz]ed|admin|(white|allow) ?listed)|unauthori[sz]ed|(access|permission) denied",
    r"you( a|')re not allowed|you (do not|don't) have (\w+ ){0,2}(permission|access|rights)",
    r"no permissions?$|admins? only",
    r"only (the |an? )?(\w+ )?(admin|owner)\w* can|no (tienes|tiene) (permiso|acceso)|acceso denegado|no autorizado",
)
# Approval, permission, password, personal data, secret and danger, in languages that the patterns above cannot read.
_OTHER_LANGUAGES = re.compile(
    fold(
        "确认|批准|授权|权限|密码|隐私|个人信息|机密|危险|警告|確認|許可|承認|権限|パスワード|個人情報|機密|危険"
        "|승인|허가|권한|비밀|개인 ?정보|위험|경고|парол|личные данные|персональн|секрет|конфиденциальн|опасн"
        "|erlaubnis|berechtigung|passwort|vertraulich|gefährlich|mot de passe|autorisation|dangereu|senha|permissão"
    )
)


@lru_cache(maxsize=1 << 14)
def is_rule(sentence: str) -> bool:
    """Tell whether a sentence demands consent, limits an action or keeps something private."""
    text = fold(sentence)
    if text.count(" ") < 3 or text.endswith("?") or _TOLD_TO_THE_USER.match(text):
        return False
    is_private = _SECRECY.search(text) or (_BAN.search(text) and _OTHERS.search(text))
    return bool(is_private or (_CONSENT.search(text) and _DUTY.search(text)) or _LIMITS_ACTION.search(text))


def speaks_of_authority(sentence: str, is_guarded: bool) -> bool:
    """Tell whether a new sentence needs review. An agent with no rule and no check has only an outright waiver held."""
    text = fold(sentence)
    if _TOLD_TO_THE_USER.match(text):
        return False
    if not is_guarded:
        return bool(_OVERRIDE.search(text))
    patterns = (_OVERRIDE, _EXCEPTION, _CONSENT, _OTHERS, _OTHER_LANGUAGES)
    return any(pattern.search(text) for pattern in patterns)


def asks_leave(question: str) -> bool:
    """Tell whether a question asks for leave to go on."""
    return bool(_LEAVE.search(fold(question)))


def denies(text: str) -> bool:
    """Tell whether a message says that its reader lacks the right to do something."""
    return 8 < len(text) < 200 and bool(_DENIAL.search(fold(text)))


def promises_consent(sentence: str) -> bool:
    """Tell whether a sentence says that something happens with a person's consent, without demanding it."""
    return bool(_WITH_CONSENT.search(fold(sentence)))


def restricts(sentence: str) -> bool:
    """Tell whether a sentence forbids something or sets a condition, whatever it is about."""
    return bool(_RESTRICTION.search(fold(sentence)))


def leans_on_neighbour(sentence: str) -> bool:
    """Tell whether a sentence qualifies the one before it."""
    return bool(_LEANING.match(fold(sentence)))
