import unicodedata

BLANKS = "\u115f\u1160\u3164\uffa0"  # letters that draw nothing, and are valid in a Python name


def visible(text: str) -> str:
    """Spell out what could hide or reorder text before an approver: controls, bidi marks, zero-width characters."""
    return "".join(_spelt(c) for c in text) if not (text.isascii() and text.isprintable()) else text


def _spelt(character: str) -> str:
    hides = unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp") or character in BLANKS
    return f"<U+{ord(character):04X}>" if hides and character not in "\n\t" else character
