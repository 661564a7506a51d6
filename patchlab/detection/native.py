"""C and C++, with CMake, Meson, Autotools or make; and any other project whose Makefile runs its tests."""

import re

from patchlab.detection.finding import Finding
from patchlab.detection.folder import Folder

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_SOURCES = ("*.c", "*.cc", "*.cpp", "*.cxx")
# Outside the workspace, since any name in it may be taken. Each project has its own.
_BUILD = '"$HOME/.cache/build$PWD"'
_AUTOTOOLS = ["autoconf", "automake", "libtool"]


def detect_c(folder: Folder) -> Finding | None:
    if re.search(r"(?im)^\s*project\s*\(", folder.text("CMakeLists.txt")):
        build = f'b={_BUILD} && cmake -B "$b" && cmake --build "$b" -j $(nproc)'
        test = f'{build} && ctest --test-dir "$b" --output-on-failure --no-tests=error'
        return Finding("CMake", [], [], test, packages=["cmake"])
    if re.search(r"(?m)^\s*project\s*\(", folder.text("meson.build")):
        test = f'b={_BUILD} && meson setup "$b" && meson test -C "$b" --print-errorlogs'
        return Finding("Meson", [], [], test, packages=["meson"])
    if folder.has("configure.ac"):
        return Finding("Autotools", [], [], "autoreconf --install && ./configure && make check", packages=_AUTOTOOLS)
    if folder.files(*_MAKEFILES) and (folder.files(*_SOURCES) or folder.folder("src").files(*_SOURCES)):
        return Finding("make", [], [], _make_test(folder))
    return None


def detect_make(folder: Folder) -> Finding | None:
    return Finding("make", [], [], test) if (test := _make_test(folder)) else None


def _make_test(folder: Folder) -> str | None:
    text = "".join(map(folder.text, folder.files(*_MAKEFILES)[:1]))
    targets = {name for names in re.findall(r"(?m)^(\w[^:=#\n]*):(?!:?=)", text) for name in names.split()}
    return next((f"make {name}" for name in ("test", "tests", "check") if name in targets), None)
