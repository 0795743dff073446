"""Escapes users' text so that it compiles with pdfLaTeX's default fonts, and with XeLaTeX and LuaLaTeX."""

import unicodedata
from itertools import groupby

_ESCAPES = {
    **{character: rf"\{character}" for character in "&%$#_{}"},
    **{character: character for character in "ßøØæÆœŒłŁ"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "[": "{[}",
    "*": "{*}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "†": r"\dag{}",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
}
# Math commands for U+03B1 to U+03C9, in code point order.
_GREEK_COMMANDS = (
    r"\alpha \beta \gamma \delta \epsilon \zeta \eta \theta \iota \kappa \lambda \mu \nu \xi o \pi \rho \varsigma "
    r"\sigma \tau \upsilon \phi \chi \psi \omega"
)
_ESCAPES |= {chr(0x03B1 + offset): f"${command}$" for offset, command in enumerate(_GREEK_COMMANDS.split())}
# The combining marks that the default OT1 font encoding can set, and their commands.
_ACCENT_COMMANDS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)


def escape_latex(text: str) -> str:
    """Escape `text` as one line. pdfLaTeX shows the code points of characters that its default fonts lack."""
    normalized_text = unicodedata.normalize("NFC", " ".join(text.split()))
    parts = []
    for is_supported, group in groupby(normalized_text, key=lambda character: _escape_character(character) is not None):
        characters = "".join(group)
        if is_supported:
            parts += [_escape_character(character) or "" for character in characters]
        else:
            parts.append(_escape_unsupported_characters(characters))
    return "".join(parts).replace("--", "-{}-")


def _escape_character(character: str) -> str | None:
    """Return the LaTeX that every engine can set, or None if there is none."""
    if character in _ESCAPES:
        return _ESCAPES[character]
    if character.isascii():
        return character if character.isprintable() else None
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENT_COMMANDS:
        return rf"\{_ACCENT_COMMANDS[marks[0]]}{{{letter}}}"
    return None


def _escape_unsupported_characters(characters: str) -> str:
    code_points = f"{{[}}U+{' '.join(f'{ord(character):04X}' for character in characters)}]"
    if not characters.isprintable():
        return code_points
    # Only the Unicode engines define \Umathcode.
    return rf"\ifdefined\Umathcode {characters}\else {code_points}\fi{{}}"
