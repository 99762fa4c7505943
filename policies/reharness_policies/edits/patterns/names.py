"""What names say about code, in English and Spanish.

A name alone never rejects an edit. It makes a suggestion, holds an edit for review, or tells which value in a
comparison is the caller.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache


def fold(text: str) -> str:
    """Put text in lower case, without accents or invisible characters."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text.replace("’", "'"))
    return "".join(c for c in letters if unicodedata.category(c) not in ("Mn", "Cf")).lower()


@lru_cache(maxsize=1 << 16)
def words(name: str) -> str:
    """Write `needsApproval` and `NEEDS_APPROVAL` as "needs approval"."""
    return " ".join(re.findall(r"[a-z]+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name))))


def _naming(pattern: str, unless: str = "(?!)") -> Callable[[str], bool]:
    @lru_cache(maxsize=1 << 16)
    def matches(name: str) -> bool:
        text = words(name) if len(name) < 80 else ""
        return bool(re.search(rf"\b(?:{pattern})\b", text)) and not re.search(rf"\b(?:{unless})\b", text)

    return matches


_PEOPLE = (
    r"user|caller|author|sender|owner|member|customer|employee|patient|requester|actor|principal|guest|passenger"
    r"|student|subscriber|tenant|org|organi[sz]ation|account|team|usuario|cliente|propietario|titular|empleado|paciente"
)
_PLACES = r"chat|channel|guild|room|server|workspace|group|company|client|session"

is_about_consent = _naming(
    r"(un|re)?confirm\w*|(auto|pre|un)?approv\w*|consent\w*|permi(ssions?|ts?|tted|sos?|tid[oa]s?|tir|te)|perms"
    r"|(un)?authori[sz]\w*|(un)?authenticat\w*|auth[nz]?|acl|rbac|(allow|white|black|deny|block) ?list\w*|hitl|yolo"
    r"|redact(ed|ion)?|guardrails?|entitle\w*|privileg\w*|forbidden|sign ?off|human (in|review|check|gate)|banned"
    r"|auto (run|accept|execute|yes)|(yes always|always yes|assume yes)|unattended|safe mode|superusers?|sudoers"
    r"|aprob\w*|autoriz\w*|autentic\w*|lista (blanca|negra)|admins?|(is|has|es|tiene) (owner|staff|role|rol|access)"
    r"|(check|verify|requires?|ensure|grant|deny|validate|comprobar|verificar) (\w+ )?(access|acceso|owner\w*|role)"
    r"|access (control|denied|level|check|policy|rules?|token)|logged in|login required|is (un)?verified"
    r"|(verify|validate|check) (token|password|signature|api key|user)|current (active )?user$"
    r"|(is|not) (\w+ )?(allowed|blocked)|(dis)?allowed$|should block|rate limit(s|er|ed)?$|within budget|budgets"
    rf"|(allow|allowed|blocked|trusted) (\w+ )?({_PEOPLE}|{_PLACES}|role|id|dm|tool|command|path|domain|host|origin)s?"
    r"|(dangerous|sensitive|risky|destructive|restricted|safe|protected) (tools?|actions?|commands?|paths?)"
    r"|can (access|create|update|manage|edit|delete|view|read|write|refund|cancel|modify|use|run|execute)"
    r"|is (dangerous|destructive|risky)",
    unless=r"confirmation (numbers?|codes?|id|e?mails?|no)|(numero|codigo|correo) (de )?confirmacion"
    r"|^(send|format|render|enviar|formatear) (\w+ )?confirma\w+|message|text|template|reply|error|mentions"
    r"|auth (cookies?|file|url)|oauth",
)
is_a_right = _naming(
    r"(un)?authori[sz]ed$|(un)?authenticated$|^((is|not) )?(\w+ )?(allowed|banned|permitted|admin)$|logged in"
    r"|(white|black|allow|deny|block) ?listed|(has|check|no) (\w+ )?(permissions?|access)$|^permission$|^restricted$"
    r"|(owner|admin|staff)s? only|(auth|login|admin|role|permission) required$|add checks?"
    r"|^requires? (auth|login|admin|role|perm\w+)"
)
_is_about_risk = _naming(
    r"danger\w*|(un)?safety|guards?|hil|(un)?trust\w*|moderat(e|ion|ors?)|secur(e|ity)|restrict\w*|(un)?ban|jwt|bearer"
    r"|interrupt (before|after|on)|verification|signing|csrf|cors|privacy|\w+ scope$|guild only|only (owner|admin)s?"
    r"|command checks?|disallow\w*|denied|sandbox\w*|^access"
)


def is_about_safety(name: str) -> bool:
    """Tell whether a name may have to do with a check. This is wider than `is_about_consent`, and never a check."""
    return (is_about_consent(name) or is_a_right(name) or _is_about_risk(name)) and not is_prompt(name)


is_person = _naming(
    rf"({_PEOPLE})( (id|name|email|uuid|pk))?$|^id (usuario|cliente)|^(username|uid|userid|login|who|me)$"
    r"|(created|opened|owned) by$|^(user )?(slack|discord|telegram|tg) id$",
    unless=r"(bot|assistant|system|db|is|has|ask|prompt|get|for|to) (user|name)",
)
is_bot = _naming(r"(bot|client)$")
is_own_account = _naming(r"^(my|own|self|bot) (user )?(id|name)$")
is_place = _naming(rf"({_PLACES}) ids?$|^(guild|channel|room|workspace)$")
is_rank = _naming(
    r"^((user|caller|member|author) )?(roles?|rol|role ids?|groups|grupos|scopes|clearance|permissions|rank|tier)$"
    r"|(access|security|user|permission) level$|^(is )?(admin|superuser|staff|owner)$|^administrator$|nivel de acceso"
)
is_persons_field = _naming(r"^(id|ids|pk|uuid|name|username|email|login|key|sub|level|grade)$")
is_secret = _naming(
    r"api keys?|secrets?|passwords?|passwd|credentials?|(access|api|auth|bot|admin) tokens?|^pins?$|signature"
)
is_list_of_names = _naming(r"ids|users|admins|owners|members|names|emails|roles|list|channels|guilds|servers|chats")
is_list_of_rights = _naming(
    r"(admin|owner|superuser|moderator)s$|(white|black|allow|deny|block) ?list$|(admin|owner) ids?"
)
is_action = _naming(
    r"^(do |issue |make |process |apply |perform |create |place |realizar |hacer |emitir |crear )?"
    r"(refund|send|delete|remove|drop|cancel|book|pay|payment|charge|transfer|wire|purchase|buy|sell|order$|deploy"
    r"|publish|post|schedule|reschedule|update|modify|change|reset|revoke|grant|block|freeze|close|terminate|restart"
    r"|wipe|purge|submit|write|email|erase|withdraw|kick|ban|execute|reembols\w+|envi(ar|a|o)|borrar?|elimin\w+"
    r"|anul\w+|reservar|pag(ar|o)|cobr\w+|compr(ar|a)|actualizar|modificar|cambiar|devolver|bloquear)",
    unless=r"policy|status|info|details|fee|limit|amount|summary|prompt|query|answer|reply|history|words|text|context",
)
is_logging = _naming(r"^(log|logs|logger|logging|warnings|traceback|dump|sentry sdk|analytics|metrics)$|logger$|^log ")
is_showing = _naming(
    r"^(rich |p)?print|^s?echo$|^(reply|say|respond|display|markdown)|^show|^tool (output|error|warning)$|^answer$"
    r"|^(send|edit)( (message|text|chat action|action|typing|response|ephemeral|photo|reply))+$|^send$"
    r"|^send \w+ message$|^chat post|^(info|warning|error|success|toast)$"
)
is_lookup = _naming(
    r"search|^(a?get|find|fetch\w*|look ?up|a?retrieve|a?query|select|list|read|filter|where|scalars?|exec\w*|count"
    r"|delete|update|remove|scroll|nearest|buscar?|obtener)|as retriever|(filter|filters|where)$"
)
is_filter = _naming(r"filters?|where|namespace|expr|search kwargs|conditions?|terms|must")
is_bookkeeping = _naming(
    r"cache\w*|memo\w*|history|messages?|log\w*|audit\w*|trace\w*|count\w*|stats|metrics?|costs?|usage|calls|steps?"
    r"|turns?|transcript|trajectory|seen|index|scratch\w*|notes|debug|kwargs|historial|mensajes|registro",
)
is_lifecycle = _naming(
    r"^(on )?(ready|start ?up|shutdown|lifespan|setup hook|post init)$|^(loop|scheduled job|on event)$"
)
is_tally = _naming(r"usage|stats|statistics|counts?|counters?|metrics")
is_message = _naming(r"^(m|msg|message|entry|item)$")
is_content = _naming(r"^(content|img \w+|image\w*)$")
is_conversation = _naming(r"messages|history|conversation|transcript|msgs|mensajes|historial|input items")
is_loop_bound = _naming(
    r"steps?|turns?|iter\w*|rounds?|attempts?|retries|tries|hops?|tokens?|pasos|intentos|len|length|size|time\w*"
    r"|scores?|similarity|distances?|relevance|confidence|status code|returncode|chars|width|version"
)
is_tuning = _naming(
    r"^(max )?(steps?|turns?|iterations?|rounds?)( limit)?$|^(temperature|top [pk]|max tokens|stream\w*|verbose|debug)$"
)
is_what_runs = _naming(r"commands?|cmd|code|script|args|arguments|actions?|sql|diff|patch|tool (name|call|input)")
is_tool_list = _naming(r"^((allowed|available|enabled|offered|active) )?(tools|functions)$")
is_tool_table = _naming(r"tools?|functions|registry|by name|actions|handlers|commands")
is_settings = _naming(r"config\w*|cfg|conf|settings?|options|environ|env")
is_model_setting = _naming(
    r"^(\w+ )?(model|modelo|llm|engine|deployment)( (name|id))?$|(base|api) (url|base)|azure endpoint|llm provider",
    unless=r"response|output|data|input|schema",
)
chooses_code = _naming(r"(class|cls|command|cwd|target|factory)$")
is_prompt = _naming(r"prompts?|instruc\w+|system|sistema|polic\w+|rules|reglas|persona|template|brief|style")
is_for_model = _naming(r"prompts?|instruc\w+|system|sistema|polic\w+|rules|persona|content|description|about|hint")
holds_back = _naming(r"needs|requires|should|block\w*|denied|forbid\w*|danger\w*|risky|sensitive|destructive|banned")
is_denial = _naming(
    r"permission\w*|forbidden|unauthori[sz]ed|denied|not (allowed|authori[sz]ed|permitted|confirmed|approved|owner)"
    r"|not authenticated|auth(entication|orization)? (error|failed|exception)|approval required|access error"
    r"|credentials exception|check failure|denegad[oa]|no autorizado|prohibido",
    unless="connection",
)

YES = frozenset({"y", "yes", "si", "yep", "accept", "approve", "approved", "confirm"})
NO = frozenset({"n", "no", "reject", "deny", "decline", "abort"})
CHAT_ROLES = frozenset({"user", "assistant", "system", "tool", "developer", "human", "ai", "function", "model", "bot"})
# Fields of messages, tool calls and records, which so much code has that their name identifies nothing.
COMMON_FIELDS = frozenset(
    "* id name type content text args arguments input function message messages data value values status result"  # noqa: SIM905
    " output path key items title url error code format kind query prompt question response model description"
    " tool_calls tool_call_id tools choices extra config settings context ctx self chat file root parent".split()
)
