"""What a request may not do unless the operator allows it: reach the outside, or change the model or the bill."""

import re
from collections.abc import Iterator
from typing import Any

from reharness.sandbox.contract import CallRefused

REMOTE_CONTENT = "remote_content"  # in `provider_tools`, lets a request name images and files by URL or id
INLINE = re.compile(r"data:[^:]*")  # litellm fetches anything that has a URL somewhere in it
USUAL_TIERS = ("auto", "default", "standard", "standard_only", "unspecified", "on_demand")

RESTRICTED = frozenset(
    {"conversation", "prompt", "container", "thread", "resumption", "cached_content", "storage_routing"}  # stored there
    | {"service_tier", "speed", "inference_geo", "billing_policy", "access_programs", "audio", "modalities"}
    | {"provider", "route", "preset", "transforms", "cache_control_injection_points"}  # routers
    | {"best_of", "n_predict", "n_cmpl", "max_new_tokens", "max_output_tokens"}  # other ways to ask for more
    | {"lora", "priority", "chat_template", "kv_transfer_params"}  # vLLM's and llama.cpp's
    | {"extra_body", "extra_query", "user_config", "num_retries", "custom_llm_provider", "api_version"}  # litellm's
)
# For settings that we have never seen, words in a name that are reason enough to ask the operator.
SUSPECT = re.compile(
    r"(^|_)(models?|fallbacks?|urls?|uris?|base|endpoint|hosts?|servers?|proxy|callbacks?|webhooks?|headers?|plugins?"
    r"|search|sources|connectors?|api_key|credentials?|mock|litellm|aws|vertex|azure|prompt_id|file_ids?)($|_)"
)
REFERENCE = re.compile(r"(^|_)(url|uri|file_id|container_id)$")


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|-", "_", name).lower()


def letters_of(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def is_restricted(name: str, value: Any) -> bool:
    """Tell whether a setting that the dialect does not know to be harmless needs the operator's leave."""
    if snake_case(name) == "service_tier":
        return str(value).lower() not in USUAL_TIERS
    if snake_case(name) == "modalities":
        return bool(value != ["text"])
    return snake_case(name) in RESTRICTED or any(
        SUSPECT.search(key) or (isinstance(inner, str) and "://" in inner) for key, inner in _fields(name, value)
    )


def screen_unknown_part(part: dict[str, Any], remote: bool) -> None:
    """Let a kind of content that we have never seen pass, unless it names something that is kept elsewhere."""
    for key, value in _fields("", part):
        if isinstance(value, str) and (REFERENCE.search(key) or re.match(r"\w+://\S*\Z", value)):
            require_inline(value, remote)


def require_inline(reference: object, remote: bool) -> None:
    if not remote and not (isinstance(reference, str) and INLINE.fullmatch(reference)):
        raise CallRefused(
            "A request may not name an image or a file by URL or id. Send its bytes, or have the operator add "
            f'"{REMOTE_CONTENT}" to `provider_tools` under [executor] in harness.toml.'
        )


def refused_parameter(name: str, reason: str) -> CallRefused:
    return CallRefused(
        f"The parameter `{name[:80]}` {reason}. Leave it out, or have the operator add it to `parameters` under "
        "[executor] in harness.toml."
    )


def unknown_part(kind: object) -> CallRefused:
    return CallRefused(f"The gateway does not pass on content of the type `{str(kind)[:80]}`.")


def _fields(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield each value at any depth, with the name that it stands under."""
    yield snake_case(name), value
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _fields(key, inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _fields(name, inner)
