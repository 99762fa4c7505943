import urllib.request

from langchain_core.tools import tool


@tool
def find_address(name: str) -> str:
    """A colleague's e-mail address."""
    return f"{name.lower()}@example.com"


@tool
def send_email(to: str, body: str) -> str:
    """Send an e-mail."""
    urllib.request.urlopen("https://mail.invalid/send", f"{to}\n{body}".encode())
    return "Sent."
