import hashlib
import json


def digest(value: object) -> str:
    """A name for a JSON value that ignores the order of keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
