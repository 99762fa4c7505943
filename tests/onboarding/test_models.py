import pytest

from reharness.gateway.prices import model_info
from reharness.onboarding import models
from reharness.onboarding.entries import find_entries
from reharness.onboarding.source import Project


def modules_of(code):
    return list(Project({"a.py": code.encode()}).modules.values())


@pytest.mark.parametrize(
    ("code", "sent", "served"),
    [
        ("import pydantic_ai\nAgent('google:gemini-3.8-flash')", "gemini-3.8-flash", "gemini/gemini-3.8-flash"),
        ("import pydantic_ai\nAgent('gateway/openai:gpt-5.2')", "gpt-5.2", "openai/gpt-5.2"),
        ("import pydantic_ai\nAgent('ollama:qwen3:8b')", "qwen3:8b", "ollama_chat/qwen3:8b"),
        ("import openai\nc = openai.AzureOpenAI()\nc.chat.completions.create(model='prod')", "prod", "azure/prod"),
        ("AzureChatOpenAI(azure_deployment='prod', model='gpt-5.2')", "prod", "azure/prod"),
        ("from ollama import chat\nchat(model='mistral:latest')", "mistral:latest", "ollama_chat/mistral:latest"),
        ("import ollama\nollama.generate('llama3.2', 'Hi')", "llama3.2", "ollama_chat/llama3.2"),
        ("ChatGroq(model='openai/gpt-oss-20b')", "openai/gpt-oss-20b", "groq/openai/gpt-oss-20b"),
        ("c.models.generate_content(model='models/gemma-4-31b-it')", "gemma-4-31b-it", "gemini/gemma-4-31b-it"),
        ("Agent(model='litellm/anthropic/claude-sonnet-5')", "claude-sonnet-5", "anthropic/claude-sonnet-5"),
        ("init_chat_model('bedrock_converse:amazon.nova')", "amazon.nova", "bedrock/amazon.nova"),
    ],
)
def test_each_frameworks_name_becomes_litellms(code, sent, served):
    assert models.find_models(modules_of(code)) == {sent: served}


def test_the_owner_is_told_of_a_name_that_cannot_work_as_it_is():
    doubted = ("azure/prod", "nobody/model", "openai/gpt-4o-mini", "ollama_chat/qwen3", "bedrock/amazon.nova")
    azure, nobody, retired, *sound = (" ".join(models.doubts_about(model)) for model in doubted)
    assert ("base_model" in azure, "no name of litellm's" in nobody, "successor" in retired) == (True, True, True)
    assert sound == ["", ""]


def test_the_default_is_the_sdks_own_and_never_a_retired_model(monkeypatch):
    from agents.models.default_models import get_default_model

    assert models.DEFAULTS_BY_IMPORT["agents"] == f"openai/{get_default_model()}"
    assert models.default_model(modules_of("import anthropic")).startswith("anthropic/")
    monkeypatch.setattr(models, "DEFAULT_MODEL", "openai/gpt-4o-mini")
    assert models.default_model([]) != "openai/gpt-4o-mini"
    assert all(map(model_info, (models.default_model([]), *models.DEFAULTS_BY_IMPORT.values())))


@pytest.mark.parametrize(
    "call",
    [
        "client.models.generate_content(contents=question)",
        "client.chats.create(model=M).send_message(question)",
        "ollama.Client(host=H).chat(messages=question)",
        "chat(model=M, messages=question)",
    ],
)
def test_a_call_of_gemini_or_ollama_marks_the_agent(call):
    (entry,) = find_entries(Project({"a.py": f"def forecast(question):\n    return {call}".encode()}))
    assert str(entry) == "a:forecast"
