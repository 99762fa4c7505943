"""A provider gets the same requests, and an unchanged agent the same replies, with the sandbox between them or not."""

import pytest

from tests.support import slow
from tests.support.differential import Trial, differences, run_both_ways

SOL, CLAUDE, GEMINI, ROUTED = "gpt-5.6-sol", "claude-sonnet-5-6", "gemini-3.8-flash", "google/gemini-3.8-flash"
STREAM, NO_EFFORT = {"stream": True}, {"reasoning_effort": "none"}
THINKING = {"thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}}
EDITS = {"betas": ["context-management-2025-06-27"], "context_management": {"edits": []}}
ROUTING = {
    "extra_body": {"reasoning": {"effort": "low"}, "chat_template_kwargs": {"a": 1}, "provider": {"sort": "price"}}
}
CACHING = {"prompt_cache_key": "k", "prompt_cache_options": {"ttl": "30m"}, "user": "u", "service_tier": "auto"}


def both(*arguments):
    return [Trial(*arguments), Trial(*arguments, task=STREAM)]


TRIALS = {
    "openai": [
        *both(f"openai/{SOL}", SOL, "chat", NO_EFFORT | CACHING),
        *both(f"openai/{SOL}", SOL, "responses", {"reasoning": {"effort": "high"}, "text": {"verbosity": "low"}}),
        Trial(f"openai/{SOL}", SOL, "stored_responses", {"context_management": [{"type": "compaction"}]}),
        Trial(f"openai/{SOL}", SOL, "structured", {"store": True, "metadata": {"a": "b"}}),
        Trial(f"openai/{SOL}", SOL, "chat", status=400),
        Trial(f"openai/{SOL}", SOL, "structured", {"max_tokens": 9}, status=400),
        Trial("openai/embedder", "embedder", "embeddings"),
        Trial("azure/prod", "prod", "chat", {"reasoning_effort": "none", "verbosity": "low"}, {"azure": True}),
        Trial("azure/prod", "prod", "responses", {}, {"azure": True}, {"base_model": SOL}),
        Trial(f"openrouter/{ROUTED}", ROUTED, "chat", ROUTING, manifest={"parameters": ["provider"]}),
    ],
    "anthropic": [
        *both(f"anthropic/{CLAUDE}", CLAUDE, "messages", THINKING),
        *both(f"anthropic/{CLAUDE}", CLAUDE, "beta", EDITS),
        Trial(f"anthropic/{CLAUDE}", CLAUDE, "messages", {"extra_body": {"temperature": 0}}, status=400),
    ],
    "genai": [
        *both(f"gemini/{GEMINI}", GEMINI, "chat", {"system_instruction": "Be brief.", "max_output_tokens": 99}),
        Trial(f"gemini/{GEMINI}", GEMINI, "async", {"thinking_config": {"thinking_level": "low"}}),
        Trial(f"gemini/{GEMINI}", GEMINI, "chat", {"temperature": 9}, status=400),
        Trial("gemini/embedder", "embedder", "embeddings"),
    ],
    "ollama": [
        *both("ollama/granite", "granite", "chat", {"think": True, "options": {"num_ctx": 8192}, "keep_alive": "1m"}),
        Trial("ollama_chat/granite", "granite", "generate", {"system": "Be brief."}),
        Trial("ollama/granite", "granite", "chat", {"think": "high"}, status=400),
        Trial("ollama/embedder", "embedder", "embeddings"),
    ],
    "litellm": [
        *both(f"openai/{SOL}", SOL, "chat", NO_EFFORT),
        *both(f"openai/{SOL}", SOL, "bridged", {"reasoning_effort": "low"}),
        *both(f"anthropic/{CLAUDE}", f"anthropic/{CLAUDE}", "chat", {"reasoning_effort": "low"}),
        *both(f"gemini/{GEMINI}", f"gemini/{GEMINI}"),
        *both("ollama_chat/granite", "ollama_chat/granite"),
        *(Trial(name, name) for name in ("openrouter/any", "groq/any", "mistral/any", "hosted_vllm/any")),
        Trial("azure/prod", "azure/prod", "chat", {"api_version": "2026-04-01"}),
    ],
    "agents": [*both("openai/gpt-5.6-luna", None, "responses"), *both("openai/gpt-5.6-luna", None, "chat")],
    "pydantic_ai": [
        *both(f"openai/{SOL}", f"openai:{SOL}", "responses"),
        *both(f"anthropic/{CLAUDE}", f"anthropic:{CLAUDE}", "messages"),
        *both(f"gemini/{GEMINI}", f"google:{GEMINI}"),
        *both(f"openrouter/{ROUTED}", ROUTED, "openrouter"),
        Trial("ollama_chat/granite", "ollama:granite"),
    ],
    "langgraph": [*both(f"openai/{SOL}", SOL, "chat", NO_EFFORT), *both(f"openai/{SOL}", SOL, "responses")],
}


@pytest.mark.parametrize("agent", [name if name == "ollama" else pytest.param(name, marks=slow) for name in TRIALS])
async def test_the_sandbox_changes_no_request_and_no_reply(app, agent):
    from tests.support.differential.mocks import StrictProviders

    faults = []
    for trial, direct, sandboxed in await run_both_ways(app, agent, TRIALS[agent], StrictProviders()):
        status = direct.output.get("status", 200) if isinstance(direct.output, dict) else 200
        if direct.error or status != trial.status or not direct.requests:
            faults.append(f"{trial} fails without the sandbox: {direct.error or direct.output}")
        elif lines := differences(direct, sandboxed):
            faults.append("\n".join([str(trial), *lines]))
    assert not faults, "\n\n".join(faults)


@slow
async def test_litellm_sends_tools_as_responses_as_it_does_to_openais_own_address(app):
    """Directly it could only be compared at that address, so the sandboxed side is held to the mock alone."""
    from tests.support.differential.mocks import StrictProviders

    ((_, _, sandboxed),) = await run_both_ways(app, "litellm", [Trial(f"openai/{SOL}", SOL)], StrictProviders())
    assert (sandboxed.error, [request["path"] for request in sandboxed.requests]) == (None, ["/v1/responses"] * 2)
