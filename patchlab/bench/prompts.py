"""A task's prompt: what the change's authors said that it does, without the code that does it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from patchlab.workspace.paths import matcher
from patchlab.workspace.store import Store

INSTRUCTION = (
    "Make this change in the project in this folder. Tests that you cannot see will judge it, together with the "
    "existing ones. Your changes to tests and to their configuration are set aside."
)
LEFT_OUT = "[...]"

_LONGEST = 8000
_MAX_NAMES = 20
_CHANGELOGS = "[Cc][Hh][Aa][Nn][Gg][Ee][SsLl]* H[Ii][Ss][Tt][Oo][Rr][Yy]* NEWS* .changeset/ newsfragments/"
_SOURCES = "*.py *.pyx *.js *.[cm]js *.jsx *.ts *.[cm]ts *.tsx *.go *.rs *.rb *.php *.java *.kt *.c *.h *.cc *.cpp *.sh"
_MERGE = re.compile(r"Merge (pull request|branch|remote-tracking branch|tag) |Merged? \S+ into \S+$")
_COMMENT = re.compile(r"#|//|/?\*")
_NAME = re.compile(r"[@\w.-]+(\(\))?")
_DEFINITION = re.compile(
    r"\b(?:def|class|function|func|fn|struct|enum|interface|type) +(\w{3,})"
    r"|(?:^|[(,.*]|const |let )\s*(\w{3,})\s*[:=](?!=)"
)
_WORDY_LINK = re.compile(r"\[(\w[^]\s]*\s[^]]{0,200})\]\(https?://[^)\s]*\)")
_CHORE = re.compile(r"\[pre-commit\.ci]|Apply suggestion|(?:fixup|squash)! |(?i:wip)\W*$")
# Links and references that could reveal the fix, and lines about its authors.
_NOISE = re.compile(
    r"""
    ^(?:[\w-]+-[Bb]y|Change-Id|PR-URL|Refs?|See\ merge\ request):?\ .*$ | ^-{3,}$ | ^\(cherry\ picked.*$
    | ^```(?:diff|patch)(?s:.*?)(?:^```|\Z) | ^diff\ --git\ (?s:.*)
    | \ *\(?\[[^]\n]{0,200}\]\(https?://[^)\s]*\)\)? | (?i:^(?:fix(?:es)?|closes?|resolves?):?)?\ *<?https?://\S+
    | \ *\bSee:?\ <?https?://\S+$
    | \ *(?::(?:pr|issue|user):|\{(?:pr|issue|user)\})`[^`]*`,?
    | \ *(?i:\b(?:fix(?:es|ed)?|close[sd]?|resolve[sd]?|see):?\ )?\(?(?:\b[\w.-]+/[\w.-]+)?\#\d+\b\)?
    | \ *\b(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,40}\b
    """,
    re.MULTILINE | re.VERBOSE,
)


@dataclass(frozen=True)
class _Lines:
    added: dict[str, list[str]]  # By path.
    removed: list[str]


def write_prompt(
    store: Store, message: str, merged: Sequence[str], base: str, hidden: str, solved: str
) -> tuple[str, str]:
    """The title and the text. `merged` are the messages of the commits that a merge brings."""
    fix, tests = _lines(store, base, solved), _lines(store, base, hidden)
    is_source, is_changelog = matcher(_SOURCES.split()), matcher(_CHANGELOGS.split())
    code = [line.strip() for path, added in fix.added.items() if is_source(path) for line in added]
    code = [line for line in code if not _COMMENT.match(line)]
    tested = "\n".join(line for added in tests.added.values() for line in added)
    notes = ["\n".join(added) for path, added in fix.added.items() if is_changelog(path) and not is_source(path)]

    def cleaned(text: str) -> str:
        text = _NOISE.sub("", _WORDY_LINK.sub(r"\1", text[: 2 * _LONGEST]))
        text = _without_code(text, code, "\n".join([*fix.removed, tested]))
        return re.sub(r"\n{3,}", "\n\n", re.sub(r"(?m)[ \t\r]+$", "", text)).strip()

    own = message.partition("\n")[2] if _MERGE.match(message) else message
    distinct: dict[str, str] = {}
    for text in filter(None, map(cleaned, [own, *(one for one in merged if not _CHORE.match(one))])):
        distinct.setdefault(text.replace("`", "").lower(), text)
    texts = [*distinct.values()] or ["An undescribed change"]
    title, _, body = texts[0].partition("\n")
    parts = [f"# {title}", body.strip(), *(text.removeprefix(f"{title}\n").strip() for text in texts[1:])]
    if note := cleaned("\n".join(notes)):
        parts.append(f"The changelog describes it so:\n\n{note}")
    parts = ["\n\n".join(dict.fromkeys(filter(None, parts)))[:_LONGEST]]
    if names := _new_names(store, base, code, tested):
        parts.append(f"The tests use these new names: {', '.join(f'`{name}`' for name in names)}.")
    added = (change.path for change in store.changes(base, solved) if not change.old and is_source(change.path))
    if files := [path for path in added if re.search(rf"\b{re.escape(_module(path))}\b", tested)][:_MAX_NAMES]:
        parts.append(f"The tests expect these new files: {', '.join(f'`{path}`' for path in files)}.")
    parts.append(INSTRUCTION)
    return title[:200], "\n\n".join(parts) + "\n"


def _module(path: str) -> str:
    file = PurePosixPath(path)
    return file.parent.name if file.stem in ("__init__", "index", "mod") and file.parent.name else file.stem


def _lines(store: Store, old: str, new: str) -> _Lines:
    found, added = _Lines({}, []), list[str]()
    git = store.git.using("core.quotePath=false")
    with git.stream(
        "diff-tree", "-r", "--patch", "-U0", "--output-indicator-new=>", "--output-indicator-old=<", old, new
    ) as rows:
        for line in (row.decode(errors="replace").rstrip("\n")[:1000] for row in rows):
            if line.startswith("+++ "):
                added = found.added.setdefault(line[4:].strip('"\t')[2:], [])
            elif line.startswith((">", "<")):
                (added if line[0] == ">" else found.removed).append(line[1:])
    return found


def _without_code(text: str, code: Sequence[str], known: str) -> str:
    """Remove code quoted from the fix, unless the old code or the tests also contain it."""
    new, old, compact = _no_spaces("\n".join(code)), _no_spaces(known), _no_spaces(text)
    quoted = {piece for line in code for piece in _statements(line) if _no_spaces(piece) in compact}
    quoted |= {span for span in re.findall(r"`+([^`\n]+)`+", text) if span.strip() and _no_spaces(span) in new}
    for piece in sorted(quoted, key=len, reverse=True):
        if not _NAME.fullmatch(piece) and _no_spaces(piece) not in old:
            tokens = map(re.escape, re.findall(r"\w+|\S", piece))
            text = re.sub(r"(?<!\w)" + r"\s*".join(tokens) + r"(?!\w)", LEFT_OUT, text)
    return text


def _statements(line: str) -> Iterator[str]:
    """A line of code, and the expression that it returns, assigns or tests. Prose in a docstring is neither."""
    line = line.rstrip(";:{, ")
    inner = re.match(r"(?:return|if|elif|while|raise|throw|(?:\w+ )?[\w.\[\]]+ [-+*/|]?=) +(.+)", line)
    if inner or re.match(r"[\w.]+\(.+\)$", line):
        yield line
    if inner and re.search(r"\w", inner[1]) and re.search(r"[-+*/%<>=!&|(\[]", inner[1]):
        yield inner[1]


def _no_spaces(text: str) -> str:
    return "".join(text.split())


def _new_names(store: Store, base: str, code: Sequence[str], tested: str) -> list[str]:
    """What the fix defines and the tests call for. Nobody could be expected to guess these."""
    defined = {name for line in code for pair in _DEFINITION.findall(line) for name in pair if name}
    shared = sorted(defined & set(re.findall(r"\w+", tested)))[: 10 * _MAX_NAMES]
    if not shared:
        return []
    flags = ["-F", "-w", "-o", "-h", "-I", *(f"-e{name}" for name in shared)]
    present = set((store.git.attempt("grep", *flags, base) or "").split())
    return [name for name in shared if name not in present][:_MAX_NAMES]
