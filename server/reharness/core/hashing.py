import hashlib
import json


def digest(value: object) -> str:
    """Hash a JSON value, ignoring the order of keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
