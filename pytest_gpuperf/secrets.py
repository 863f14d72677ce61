"""Keeping passwords and tokens out of all that is stored, posted or printed.

A value that only needs comparing is kept if it is plainly harmless, and otherwise as a digest. Text for people cannot
be judged that way, so it loses what this process knows to be secret, and what has the shape of a secret.
"""

import functools
import hashlib
import os
import re
import sys
from collections.abc import Iterable
from urllib.parse import quote, unquote

MASK = "***"
SHORTEST = 6
"""A shorter secret cannot be told from other text."""
_PASSWORD = r"(?:secret|passw(?:or)?d|passphrase|credential)\w*|(?:api|access|private).?key"
_MAYBE = r"token|authorization|(?-i:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?:auth|cookie|pass|pw|pwd|pat|dsn|webhook)"
_SECRET_NAME = re.compile(rf"(?:{_PASSWORD}|{_MAYBE}|token_\d+)$", re.IGNORECASE)
_LOGIN = re.compile(
    r"(?<=:/)[^/\s]+(?=@)|(?<=//)(?:[^/\s]+|[\w.%-]*:(?!\d+/)\S+?)(?=@)|(?<![\w.:%-])[\w.%-]+:[^\s/:@]+(?=@[\w-]+[.:/])"
)
"""In a URL, even a mistyped one."""
_SHAPES = re.compile(
    r"\b(?:(?:hf|gh[pousr])_(?=[a-z]*[A-Z\d])[A-Za-z\d]{20,}"
    r"|(?:github_pat_|glpat-|xox[a-z]-|sk-|pypi-|AKIA|ASIA|AIza|eyJ)(?=[\w-]*[A-Z\d])[\w.-]{16,})"
    r"|(?s:-----BEGIN [A-Z ]*PRIVATE KEY.*)"
)
_VALUE = r"""("[^"]*"?|'[^']*'?|[^\s,;&)}\]'"]+)"""
_AFTER_A_NAME = re.compile(
    rf"""((?:{_PASSWORD})["']?\s?[:=] ?(?!:)|--[\w-]*(?:password|token) """
    rf"""|(?:{_MAYBE})(?:=|["']: ?)(?=["']|[^\s,;&)\]]{{6}})"""
    rf"|\bBearer |\bAuthorization: \w+ ){_VALUE}",
    re.IGNORECASE,
)
_QUERY = re.compile(r"(://[^\s?'\"]*)\?[^\s'\"]*")
_PIECE = re.compile(r"""'((?:[^'\\]|\\.)*)'?|"((?:[^"\\]|\\.)*)"?|([^\s,(){}\[\]<>='"]+)""")
_QUOTED = re.compile(r"""(\w+=)?("[^"]*"?|'[^']*'?)""")
_DIGEST = re.compile(r" #([0-9a-f]{12})$")


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def known() -> tuple[str, ...]:
    """Those in this process's variables and command line, longest first."""
    options = [*(word.partition("=")[::2] for word in sys.argv), *zip(sys.argv, sys.argv[1:], strict=False)]
    return _among((*os.environ.items(), *(pair for pair in options if pair[0].startswith("-"))))


@functools.lru_cache(maxsize=4)
def _among(named: tuple[tuple[str, str], ...]) -> tuple[str, ...]:
    found = {value.strip() for name, value in named if _is_secret(name, value)}
    found = {value for value in found if not os.path.exists(value)}  # It says where a key is.
    for _, value in named:
        found.update(of_url(value))
    forms = {form for value in found for form in (value, quote(value, safe=""), unquote(value), _as_in_an_id(value))}
    return tuple(sorted((form for form in forms if len(form) >= SHORTEST), key=len, reverse=True))


def _is_secret(name: str, value: str) -> bool:
    """Caches and tables have keys too."""
    is_named_so = is_secret_name(name) or (
        bool(re.search(r"(?<!cache.)(?<!device.)key$", name.lower())) and not _is_plain(value)
    )
    return is_named_so and not value.startswith("--")


def _as_in_an_id(value: str) -> str:
    return value.encode("unicode_escape").decode()


def of_url(url: str) -> list[str]:
    passwords = [login.partition(":")[2] or login for login in _logins(url)]
    return passwords + re.findall(r"://\S*[?&](?:sig|signature|[\w-]*token|[\w-]*key)=([^&\s]+)", url, re.IGNORECASE)


def _logins(text: str) -> list[str]:
    """An ssh user name is no secret."""
    found = _LOGIN.finditer(text) if "@" in text else ()
    return [each[0] for each in found if ":" in each[0] or not text.endswith("ssh://", 0, each.start())]


def plain_url(text: str) -> str:
    """Without its login and its query."""
    for login in _logins(text):
        text = text.replace(f"{login}@", "")
    return _QUERY.sub(r"\1", text)


def masked(text: str, secrets: Iterable[str] | None = None) -> str:
    """Text for people, on its way out. ``secrets`` are by default the known ones."""
    text = plain_url(text)
    for secret in known() if secrets is None else secrets:
        text = text.replace(secret, MASK)
    return _AFTER_A_NAME.sub(_without_value, _SHAPES.sub(MASK, text))


def _without_value(match: re.Match[str]) -> str:
    return match[0] if re.fullmatch(r"None|True|False|\d{1,5}", match[2]) else match[1] + MASK


def in_code(line: str) -> str:
    """A line of source, in which only text in quotes can be a secret."""
    return _QUOTED.sub(lambda text: masked(text[0], ()), line) if "'" in line or '"' in line else line


def about(url: str, text: str) -> str:
    """What a program has said of that URL."""
    return masked(text, [*of_url(url), *known()])


def in_name(name: str, secrets: Iterable[str]) -> str:
    """A test's id must be the same on every machine, so a password that is an ordinary word is taken for that word."""
    for secret in (*secrets, *of_url(name)):
        if secret in name and not (secret.isalpha() and secret.islower()) and not secret.isdigit():
            name = name.replace(secret, f"{MASK}{_digest(secret)[:6]}")
    return name


def concealed(name: str, text: str, secrets: Iterable[str]) -> str:
    """What may be shown of a value. That is ``text`` itself only if all of it is numbers and plain words."""
    if is_secret_name(name):
        return MASK
    return _PIECE.sub(_if_plain, masked(text, secrets))


def _if_plain(piece: re.Match[str]) -> str:
    words = piece[1] or piece[2] or piece[3] or ""
    return piece[0] if all(map(_is_plain, re.findall(r"[^\s,;]+", words))) else MASK


def _is_plain(word: str) -> bool:
    if not re.fullmatch(r"[\w.+*%>-]{1,40}(/[\w.+-]{1,40})?(:\w{0,5})?", word):
        return False
    return all(map(_is_readable, re.findall(r"[^\W_]+", word)))


def _is_readable(run: str) -> bool:
    """As against letters and digits that were drawn at random."""
    if len(run) < 10 or re.fullmatch(r"[\dx]{1,20}|([a-z]\d{1,3}){1,4}[a-z]{0,4}", run):
        return True
    return bool(re.fullmatch(r"[a-z]{0,15}([A-Z]{1,5}[a-z]{2,15})*[A-Z]{0,4}(\d{1,4}[a-zA-Z]{0,2})?", run))


def with_digest(shown: str, text: str) -> str:
    """What is stored for ``text``, of which ``shown`` may be seen."""
    return text if shown == text else f"{shown} #{_digest(text)}"


def comparable(stored: object) -> object:
    """Equal for equal values, however much of each was shown."""
    if not isinstance(stored, str):
        return stored
    return found[1] if (found := _DIGEST.search(stored)) else _digest(stored)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]
