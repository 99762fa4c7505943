import ollama
import requests

QUESTION = "What is the weather in Oslo?"


def weather(city: str) -> str:
    """Give a city's temperature."""
    return "4 degrees"


def answer(task):
    settings = {"model": task["model"], **task["settings"]}
    try:
        if task["api"] == "embeddings":
            return [
                ollama.embed(input="Oslo", **settings).embeddings,
                ollama.embeddings(prompt="Oslo", **settings)["embedding"],
            ]
        if task["api"] == "generate":  # by hand, and so streamed
            address = str(ollama._client._client.base_url).rstrip("/")
            lines = requests.post(f"{address}/api/generate", json={"prompt": QUESTION, **settings}).iter_lines()
            return "".join(ollama.GenerateResponse.model_validate_json(line).response for line in lines)
        messages = [{"role": "user", "content": QUESTION}]
        first = chat(messages, task.get("stream", False), settings)
        messages += [first["message"], {"role": "tool", "tool_name": "weather", "content": weather("Oslo")}]
        return [first, chat(messages, task.get("stream", False), settings)]
    except ollama.ResponseError as error:
        return {"status": error.status_code, "body": error.error}


def chat(messages, stream, settings):
    reply = ollama.chat(messages=messages, tools=[weather], stream=stream, **settings)
    parts = [part.model_dump(exclude_none=True) for part in (reply if stream else [reply])]
    said = [part["message"] for part in parts]
    message = {name: "".join(part.get(name, "") for part in said) for name in ("content", "thinking")}
    calls = [call for part in said for call in part.get("tool_calls", ())]
    return parts[-1] | {"message": {"role": "assistant", **message, "tool_calls": calls}}
