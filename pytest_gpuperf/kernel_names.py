"""A kernel's name, shortened to what a person needs. C++ templates make some thousands of characters long."""

import hashlib
import re

MAX_LENGTH = 64
_TELLING = re.compile(r"\b(cutlass\w+|\w*Functor\w*|\w+_functor|\w+_kernel\w*|\w+(?:Ops|Epilogue))\b(?!::)")
_WRAPPERS = re.compile(r"([AB]Unary|Binary)Functor|gpu_kernel\w*")


def short(name: str) -> str:
    """The function's own name, and for a template the argument that says what it computes."""
    name = name.removeprefix("void ").replace("(anonymous namespace)::", "")
    function, *rest = re.split(r"[<(]", name, maxsplit=1)
    telling = (word for word in _TELLING.findall("".join(rest)) if not _WRAPPERS.fullmatch(word))
    text = function.strip().rpartition("::")[2] or name
    word = next(telling, None)
    if word and name.startswith(f"{function}<"):
        text += f"<{word}>"
    if len(text) <= MAX_LENGTH:
        return text
    return f"{text[: MAX_LENGTH - 5]}~{hashlib.sha256(text.encode()).hexdigest()[:4]}"  # Two must not become one.
