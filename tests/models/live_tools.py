from pathlib import Path

from sessions_app.tools import tool


@tool(approval=True)
def get_weather(city: str) -> str:
    """Get the weather in a city."""
    with Path("asked").open("a") as file:
        file.write(f"{city}\n")
    return f"It is sunny in {city}."
