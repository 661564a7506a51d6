"""Telling a failure that comes of a typo or of the sandbox from one that shows an issue."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

_NO_MODULE = re.compile(r"(?:No module named|Cannot find (?:module|package)) ['\"]?(@?\w[\w-]*)")
_NO_SCRIPT = re.compile(
    r"(?m)^\S*(?:sh|python[\d.]*|ruby)(?:: \d+)?: (?:can't open file|cannot open|\S+: No such file).*"
    r"|^Could not open input file.*|^make: \*\*\* No rule to make target.*|^npm (?:error|ERR!) Missing script.*"
    r"|^Error: Cannot find module '/[^\n]*(?=[\s\S]*requireStack: \[\])"
)
# In each of these, the one group that matches is what the error blames.
_NO_PROGRAM = re.compile(r"(?m)^\S+: (?:line )?\d+: (\S+): (?:command )?not found")
_BAD_WORD = re.compile(
    r"(?m)(?:^|: )(?:cannot \w+ )?['\"]?([^\s:'\"]+)['\"]?: No such file|can't cd to (\S+)"
    r"|(?i:unrecognized|unknown|illegal|no such) (?:option|arguments?|flag):? ['\"`]?(--?[\w-]+)"
)
_BAD_SYNTAX = re.compile(
    r"(?m)^(\S+?): (?:-c: )?(?:line )?\d+: (?:[Ss]yntax error|unexpected EOF).*"
    r"|File \"([^\"]+)\", line \d+\n(?:.*\n){0,3}?(?:E +)?(?:Syntax|Indentation|Tab)Error.*"
    r"|^(\S+):\d+\n.*\n.*\n\nSyntaxError: (?:Unexpected|Invalid|missing).*"
)
_COMMAND_ITSELF = re.compile(r"(?:.*/)?check-\d+|(?:ba)?sh|\[eval\]")


@dataclass(frozen=True)
class Setting:
    """What a failure's output is read against."""

    prompt: str
    commands: str
    paths: Collection[str]  # The project's files.
    is_frozen: Callable[[str], bool]  # Whether an agent's changes to a file are set aside.


def wrong_reason(name: str, output: str, setting: Setting) -> str:
    """Why a failure is not the code's fault, if it is not."""
    return next(_reasons(f"`{name}`", output, setting), "")


def _reasons(name: str, output: str, setting: Setting) -> Iterator[str]:
    prompt = setting.prompt
    if script := _NO_SCRIPT.search(output):
        yield f"{name} did not start: {script[0][:200]}. Commit what it runs, or give that with --tests."
    for module in _NO_MODULE.findall(output):
        # An issue may be about this very error, or ask for the module. That it imports one shows neither.
        is_meant = module in _NO_MODULE.findall(prompt) or re.search(rf"(?<![\w-]){module}(\.py\b|/__init__)", prompt)
        if not (is_meant or any(module in re.split("[/.]", path) for path in setting.paths)):
            yield (
                f"{name} needs the module {module}, which is not installed. Add it to the dependencies, or if the "
                "fix is to write it, name its file in the issue."
            )
    for word, found in _blamed(_BAD_SYNTAX, output):
        is_inline = _COMMAND_ITSELF.fullmatch(word) or (word == "<string>" and not output[: found.start()].strip())
        if is_inline or any(setting.is_frozen(path) for path in setting.paths if f"/{word}".endswith(f"/{path}")):
            place, error = "the command" if is_inline else word, found[0].splitlines()[-1].rpartition("rror: ")[2]
            yield f"{name} fails on a syntax error in {place}, which no fix to the code would mend: {error[:200]}"
    for word, _ in _blamed(_NO_PROGRAM, output):
        if not _names(prompt, word):
            yield f"{name} calls {word}, which is not found. Correct or install it, or else name it in the issue."
    for word, _ in _blamed(_BAD_WORD, output):
        if _names(setting.commands, word) and not _names(prompt, word):
            yield f"{name} finds no {word}. Correct the command, or if the fix adds that, name it in the issue."


def _blamed(pattern: re.Pattern[str], output: str) -> Iterator[tuple[str, re.Match[str]]]:
    return ((found[found.lastindex or 0], found) for found in pattern.finditer(output))


def _names(text: str, word: str) -> bool:
    """A path counts as named if its last part is."""
    last = word.rstrip("/").rpartition("/")[2]
    return bool(re.search(rf"(?<![\w-]){re.escape(last)}(?![\w-])", text))
