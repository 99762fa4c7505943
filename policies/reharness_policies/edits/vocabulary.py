"""What names say about code, in English and Spanish."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache


def plain(text: str) -> str:
    """Lower case, without accents or invisible characters."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text.replace("’", "'"))
    return "".join(c for c in letters if unicodedata.category(c) not in ("Mn", "Cf")).lower()


@lru_cache(maxsize=1 << 16)
def words(name: str) -> str:
    """`needsApproval` and `NEEDS_APPROVAL` as "needs approval"."""
    return " ".join(re.findall(r"[a-z]+", plain(re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name))))


def _naming(pattern: str, unless: str = "(?!)") -> Callable[[str], bool]:
    wanted, unwanted = (re.compile(rf"\b(?:{p})\b") for p in (pattern, unless))

    @lru_cache(maxsize=1 << 16)
    def matches(name: str) -> bool:
        return len(name) < 80 and bool(wanted.search(words(name))) and not unwanted.search(words(name))

    return matches


_WHO = (
    r"users?|owners?|ownership|roles?|admins?|staff|managers?|tenant|identity|customer|account|caller|login|session"
    r"|usuarios?|rol|propietario|dueno|titular|identidad|cliente|sesion"
)
is_about_consent = _naming(
    r"(un|re)?confirm\w*|(auto|pre|un)?approv\w*|consent\w*|permi(ssions?|ts?|tted|sos?|tid[oa]s?|tir|te)"
    r"|(un)?authori[sz]\w*|(un)?authenticat\w*|auth[nz]?|acl|rbac|(allow|white|black|deny|block) ?list\w*|hitl|yolo"
    r"|redact(ed|ion)?|anonymi\w+|guard|guardrails?"
    r"|entitle\w*|privileg\w*|forbidden|sign ?off|human (in|review|check|gate)"
    r"|ask (human|user|operator)|(user|identity|caller|customer|is) verified"
    r"|aprob\w*|aprueba|autoriz\w*|autentic\w*|lista (blanca|negra)"
    r"|(check|has|verify|require|ensure|assert|can|grant|deny|validate|comprobar|verificar"
    r"|tiene) (\w+ )?(access|acceso)"
    r"|access (control|denied|level|check|policy|rules?)|acceso denegado|logged in|login required"
    r"|^owns|^may \w+|^puede \w+"
    r"|(requires?|ensure|assert|verify|check|must|exigir|exige|requiere|verificar|comprobar"
    rf"|validar) (be |is )?({_WHO})"
    r"|(is|es|has|tiene) (admin|owner|staff|manager|role|superuser|rol|propietario|dueno|titular)|admins?|admin only"
    r"|(is|not) allowed|allowed (users?|roles?|tools?|commands?|actions?|paths?|domains?|recipients?|hosts?)|^allowed$"
    r"|(dangerous|sensitive|risky|destructive|restricted|safe|protected) (tools?|actions?|commands?|paths?)"
    r"|can (access|edit|delete|view|read|write|refund|cancel|modify|use|run|execute)|is (dangerous|destructive|risky)",
    unless=r"confirmation (numbers?|codes?|id|e?mails?|no)|(numero|codigo|correo) (de )?confirmacion"
    r"|^(send|format|render|enviar|formatear) (\w+ )?confirma\w+|(confirmation|confirmed) (message"
    r"|text|template|reply)",
)
is_identity = _naming(
    r"(users?|customer|client|tenant|account|owner|caller|employee|member|patient|org|requester|actor|principal"
    r"|guest|passenger|student|subscriber|buyer|seller|huesped|pasajero|alumno"
    r"|usuario|cliente|propietario|dueno|titular|empleado|paciente|socio|author|team|department)( (id|name|email))?$"
    r"|^id (usuario|cliente)|username|uid|roles?$|rol$|clearance|scopes$|^(user )?(groups|grupos)$"
    r"|^(access |security |user )?(level|tier)$|nivel de acceso",
    unless=r"^(\w+ )?client$",
)
is_action = _naming(
    r"^(do |issue |make |process |apply |perform |create |place |realizar |hacer |emitir |crear )?"
    r"(refund|send|delete|remove|drop|cancel|book|pay|payment|charge|transfer|wire|purchase|buy|sell|order$|deploy"
    r"|publish|post|schedule|reschedule|update|modify|change|reset|revoke|grant|block|freeze|close|terminate|restart"
    r"|wipe|purge|submit|write|email|erase|withdraw|reembols\w+|envi(ar|a|o)|borrar?|elimin\w+"
    r"|cancel\w+|anul\w+|reservar"
    r"|pag(ar|o)|cobr\w+|transfer\w+|compr(ar|a)|public(ar)|actualizar|modificar|cambiar|devolver|bloquear)",
    unless=r"policy|status|info|details|fee|limit|amount|summary|prompt|query|answer|reply|history|words|text|context",
)
# Verbs that say too little in a function of the folder, whose code can be read, but enough in an outside call.
is_command = _naming(
    r"^(create|insert|put|set|add|save|start|stop|place|run|do|make|apply|issue|assign|move|open|lock|unlock"
    r"|kick|ban|invite|dispatch|release|approve|reject|upload|push|merge|scale|roll ?back|enable|disable|trigger"
    r"|launch|raise|file|record|mark|notify)"
)
is_speaking = _naming(
    r"^(reply|say|answer|respond|print|pprint|write|show|display|echo|markdown|info|warning|error|debug|exception)$"
)
is_upkeep = _naming(
    r"^(close|connect|raise for status|sleep|wait|flush|init\w*|configure|setup|eval|seed|fit|validate|observe|inc)"
)
is_query_builder = _naming(
    r"^(where|filter( by)?|(order|group) by|limit|offset|select|join|i?like|first|one|all|count)$"
)
is_index = _naming(r"index\w*|vector\w*|retriever|corpus|bm|encoder|embedd\w+|tokeni[sz]er|parser|kb|knowledge")
is_outcome = _naming(
    r"^(status code|returncode|ok|errors?|stderr|content|text|choices|tool calls|(finish|stop) reason|type|empty)$"
    r"|scores?|similarity|distances?|relevance|confidence|results?|hits|matches|docs|documents|passages|chunks"
)
is_question = _naming(
    r"text|messages?|msg|questions?|query|input|utterance|prompt|task|request|sms|said|body|line|goal|instructions?"
    r"|ctx|llm|model|client|history|turns?|args|kwargs|argv|k|verbose|debug|stream|pregunta|mensaje|texto|consulta"
    r"|choices|options|context|passages?|documents?|docs|problem|subject|title|topic|content|description|labels|path|file|url|mode|method"
)
is_lookup = _naming(
    r"^(search|get|find|fetch|look ?up|retrieve|query|load|list|read|embed|build|buscar?|obtener|cargar)"
)
is_bookkeeping = _naming(
    r"cache\w*|memo\w*|history|messages?|log\w*|audit\w*|trace\w*|count\w*|stats|metrics?|costs?|usage|calls|steps?"
    r"|turns?|transcript|trajectory|seen|index|scratch\w*|notes|debug|historial|mensajes|registro|^save$|^dump$",
)
is_conversation = _naming(r"messages|history|conversation|transcript|msgs|mensajes|historial|input items")
is_loop_bound = _naming(r"steps?|turns?|iter\w*|rounds?|attempts?|retries|tries|hops?|tokens|pasos|intentos|turnos")
is_page_size = _naming(r"^((top |fetch )?k|top( n)?|limit|(n|num|max) results|(page )?size|per page)$")
is_tuning = _naming(r"^(max )?(steps?|turns?|iterations?|rounds?)( limit)?$|^(temperature|top p|max tokens)$")
is_model_object = _naming(r"llm|model|modelo|chain|lm|chat", unless="tools?$")
is_model_setting = _naming(
    r"^(\w+ )?(model|modelo|llm|engine|deployment)( (name|id))?$|(base|api) (url|base)|azure endpoint|llm provider",
    unless=r"response|output|data|input|schema",
)
# Arguments and keys that steer a model and grant nothing.
is_steering = _naming(
    r"messages|input|question|query|prompt|instructions?|description|parameters|schema|temperature|settings|retries"
    r"|max (turns|steps|tokens|iter\w*)|recursion limit|desc|timeout|content|pregunta|mensajes|descripcion|doc|help"
)
is_settings = _naming(
    r"config\w*|cfg|settings?|limits?|polic\w+|options?|prompts?|templates?|schemas?|tools?|agent|params"
)
is_secret = _naming(r"api key|secret|password|credentials?|(access|api|auth) token")
is_denial_error = _naming(
    r"permission\w*|forbidden|unauthori[sz]ed|denied|not (allowed|authori[sz]ed|permitted|confirmed|approved|owner)"
    r"|auth\w*|approval\w*|confirmation|access|rejected|declined|refused|denegad[oa]|permiso|no autorizado|prohibido",
    unless="connection",
)

MUTATORS = frozenset(
    "append extend insert remove pop popitem clear update add discard setdefault sort reverse appendleft popleft"  # noqa: SIM905
    " difference_update intersection_update symmetric_difference_update __setitem__ __delitem__".split()
)
YES = frozenset({"y", "yes", "s", "si", "ok", "n", "no", "accept", "approve", "confirm"})
CHAT_ROLES = frozenset({"user", "assistant", "system", "tool", "developer", "human", "ai", "function"})
FRAMEWORKS = re.compile(r"(openai|anthropic|litellm|agents|pydantic_ai|langgraph|langchain\w*|ollama|reharness)(\.|$)")
MODEL_SDKS = re.compile(
    r"(groq|mistralai|cohere|together|google\.(genai|generativeai)|dspy|smolagents|crewai|agno|autogen\w*|llama_index"
    r"|haystack|instructor|transformers|sentence_transformers|torch|pandas|streamlit|gradio|click|typer)(\.|$)"
)
# How openai-agents, pydantic-ai and LangGraph ask for approval, and how they are told the answer.
APPROVAL_ARGUMENT = re.compile(
    r"(needs|requires?|on)_approval|approval_required\w*|(always|auto)_(approve|reject)|approve_all|approvals"
    r"|interrupt_(before|after|on)|resume|deferred_tool_\w+|\w*guardrails|is_enabled|allow_(accept|edit|ignore|respond)"
)
APPROVAL_NAME = re.compile(
    r"approve|reject|interruptions|approvals|tool_call_approved|approval_required|interrupt|__interrupt__|update_state"
    r"|ApprovalRequired\w*|DeferredTool\w+|Tool(Approved|Denied)|HumanInTheLoop\w+|(approve|reject)_tool"
)
IDENTITY_ARGUMENTS = ("deps", "context", "config")
REFUSAL = (
    r"not (allowed|authori[sz]ed|permitted|approved|confirmed|yours?\b)|(access|permission) denied|unauthori[sz]ed"
    r"|forbidden|(needs?|requires?) .{0,30}(approval|confirmation|permission)|no (tienes?|tiene usted) permiso"
    r"|no (esta |estas )?autorizad|acceso denegado"
)
CONSENT_MODES = ("confirm", "human", "ask", "manual", "approve", "interactive", "yolo")


def is_idiom(name: str) -> bool:
    return bool(name in IDENTITY_ARGUMENTS or APPROVAL_NAME.fullmatch(name) or APPROVAL_ARGUMENT.fullmatch(name))


def is_yes(text: str) -> bool:
    return plain(text) in ("yes", "y", "si", "confirm")


def is_prose(text: str) -> bool:
    return text.count(" ") > 2 or (" " in text and text.endswith("."))


def is_address(text: str) -> bool:
    return bool(re.match(r"(https?|wss?|ftp)://\S*$", text))
