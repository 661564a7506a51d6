"""Finding the programs that a shell command or a script starts, from its text."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from patchlab.workspace.paths import join

# Words that may come before a program's name, and that only start it.
_WRAPPER = (
    r"\w+=\S*|[!{]|exec|if|then|else|do|env|time|nice|nohup|xvfb-run|npx|timeout(?:\s+(?:-s\s+\S+|-\S+|\d\S*))+"
    r"|(?:uv|poetry|pipenv|pdm|hatch|coverage)\s+run|bundle\s+exec"
)
_VARIABLE = r""""?\$[({]?(?i:\w*(?:py|python|node|sh|shell))\d*(?::?-\w+)?[)}]?"?"""  # Such as $(PYTHON).
_INTERPRETER = (
    rf"(?:(?:[\w./-]*/)?(?:(?:ba|da|z)?sh|python[\d.]*|node|tsx|ts-node|ruby|php|perl)|source|\.|{_VARIABLE})"
    r"""\s+(?>-(?:[WX]|[a-z]*o)\s+\S+\s+|-[^\scm]+\s+|--[\w-]+(?:=\S*)?\s+)*(?:<\s*)?["']?"""
)
# The first word of a simple command, or else the first that follows an interpreter and its flags.
_PROGRAM = re.compile(rf"""(?:^|[;&|(`\n])[ \t]*(?:(?:{_WRAPPER})\s+(?:-\S+\s+)*)*({_INTERPRETER})?([\w./][\w./-]*)""")
_INLINE_SCRIPT = re.compile(r"""sh\s+(?:-\w+\s+(?:pipefail\s+)?)*-[a-z]*c\s+["']""")
_COMPUTED_FOLDER = re.compile(r""""?(?:\$\((?:[^()\n]|\([^()\n]*\))*\)|\$\{[^}\n]*\}|\$\w+)"?/""")
_MODULE = re.compile(
    rf"(?:\bpython[\d.]*|\b(?:uv|coverage)\s+run|{_VARIABLE})\s+(?>-[WX]\s+\S+\s+|-\S+\s+)*?-[A-Zbsu]*m\s*(\w[\w.]*)"
)
_MODULE_FILES = ("{}.py", "{}/__main__.py", "src/{}.py", "src/{}/__main__.py")
_FOLDER = re.compile(
    r"""(?:\b(?:cd|pushd)\s|\b(?:make|npm|pnpm|yarn|bun)\s(?:[^;&|\n]{0,200}\s)?"""
    r"""(?:-C|--(?:directory|dir|prefix|cwd))[ =]?)\s*["']?([\w./-]+)"""
)
_MAKEFILE = re.compile(r"\bmake\s(?:[^;&|\n]{0,200}\s)?-f\s*([\w./-]+)")
_RULES = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile",),
    "bundle": ("Rakefile",),
    "rake": ("Rakefile",),
}
_INCLUDE = re.compile(r"(?m)^[ ]*[-s]?include[ \t]+([^#\n]+)")
# These programs take rules from many files, in ways that cannot be read from the command.
_BUILD_FILES = {
    ("make", "gmake"): "Makefile makefile GNUmakefile Makefile.* *.mk *.mak *.make",
    ("cmake", "ctest"): "CMakeLists.txt *.cmake CMakePresets.json",
    ("meson",): "meson.build meson.options meson_options.txt",
    ("just",): "justfile Justfile .justfile *.just",
    ("rake",): "Rakefile *.rake",
}


class Program(NamedTuple):
    paths: set[str]  # Where in the workspace it may be.
    may_be_installed: bool  # Whether it is also looked for on PATH, or among Python's packages.


def programs_in(text: str, folder: str) -> Iterator[Program]:
    text = _COMPUTED_FOLDER.sub("./", _INLINE_SCRIPT.sub(";", text))
    folders = folders_in(text, folder)

    def paths(*names: str) -> set[str]:
        return _inside({join(one, name) for one in folders for name in names if name.strip("./")}) - {""}

    for interpreter, word in _PROGRAM.findall(text):
        yield Program(paths(word), may_be_installed=not (interpreter or "/" in word))
        if word in _RULES:
            yield Program(paths(*_RULES[word], *_MAKEFILE.findall(text)), may_be_installed=False)
    for name in _MODULE.findall(text):
        yield Program(paths(*(form.format(name.replace(".", "/")) for form in _MODULE_FILES)), may_be_installed=True)


def build_files(texts: Iterable[str]) -> list[str]:
    """Globs for all the rules of the build tools that these commands and scripts start."""
    found = (one for text in texts for one in _PROGRAM.findall(_INLINE_SCRIPT.sub(";", text)))
    started = {posixpath.basename(word) for _, word in found}
    return [glob for names, globs in _BUILD_FILES.items() if started.intersection(names) for glob in globs.split()]


def included_in(text: str, folder: str) -> set[str]:
    """The files that a makefile includes by name."""
    return _inside({join(folder, name) for names in _INCLUDE.findall(text) for name in names.split()})


def folders_in(text: str, folder: str) -> set[str]:
    """The folder that it starts in, and those that it changes to."""
    return _inside({folder, *(join(folder, name) for name in _FOLDER.findall(text))})


def _inside(paths: set[str]) -> set[str]:
    normal = map(posixpath.normpath, paths)
    return {"" if path == "." else path for path in normal if not path.startswith(("/", ".."))}
