from openai import AsyncOpenAI
from pydantic_ai import Agent
from pydantic_ai.models.openrouter import OpenRouterModel
from pydantic_ai.providers.openrouter import OpenRouterProvider


def weather(city: str) -> str:
    """Give a city's temperature."""
    return "4 degrees"


async def answer(task):
    model = task["model"]
    if task["api"] == "openrouter":  # whose provider takes no address from the environment
        model = OpenRouterModel(model, provider=OpenRouterProvider(openai_client=AsyncOpenAI()))
    agent = Agent(model, tools=[weather], model_settings=task["settings"])
    if task.get("stream"):
        async with agent.run_stream("What is the weather in Oslo?") as result:
            output = await result.get_output()
    else:
        output = (result := await agent.run("What is the weather in Oslo?")).output
    return [output, [part.part_kind for message in result.all_messages() for part in message.parts]]
