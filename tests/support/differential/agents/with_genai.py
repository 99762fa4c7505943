from google import genai
from google.genai import errors

QUESTION = "What is the weather in Oslo?"


def weather(city: str) -> str:
    """Give a city's temperature."""
    return "4 degrees"


async def answer(task):
    client, model, config = genai.Client(), task["model"], {"tools": [weather], **task["settings"]}
    try:
        if task["api"] == "embeddings":
            return client.models.embed_content(model=model, contents=["Oslo"]).embeddings[0].values
        if task["api"] == "async":
            async with client.aio as aio:
                replies = [await aio.models.generate_content(model=model, contents=QUESTION, config=config)]
        elif task.get("stream"):
            replies = list(client.chats.create(model=model, config=config).send_message_stream(QUESTION))
        else:
            replies = [client.chats.create(model=model, config=config).send_message(QUESTION)]
    except errors.APIError as error:
        return {"status": error.code, "body": error.details}
    parts = [part for reply in replies for part in reply.candidates[0].content.parts]
    last = replies[-1].to_json_dict()
    return ["".join(part.text or "" for part in parts), last["usage_metadata"], last["candidates"][0]["finish_reason"]]
