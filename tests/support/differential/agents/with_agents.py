from agents import Agent, ModelSettings, Runner, function_tool, set_default_openai_api


@function_tool
def weather(city: str) -> str:
    """Give a city's temperature."""
    return "4 degrees"


async def answer(task):
    set_default_openai_api("chat_completions" if task["api"] == "chat" else "responses")
    settings = {"model_settings": ModelSettings(**task["settings"])} if task["settings"] else {}
    agent = Agent(name="forecaster", tools=[weather], model=task["model"], **settings)
    if task.get("stream"):
        result = Runner.run_streamed(agent, "What is the weather in Oslo?")
        async for _ in result.stream_events():
            pass
    else:
        result = await Runner.run(agent, "What is the weather in Oslo?")
    return [result.final_output, [item.type for item in result.new_items], result.context_wrapper.usage.output_tokens]
