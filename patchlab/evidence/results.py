"""Reading the results that test runners write for machines: JUnit XML, and the formats of Jest, Go and Rust."""

import io
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple
from xml.etree import ElementTree

import msgspec
from msgspec import Struct

Outcome = Literal["passed", "failed", "skipped"]

_MAX_MESSAGES = 500
_MESSAGE_LENGTH = 4000
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_SCRIPT = re.compile(r"\S+\.[cm]?[jt]sx?")


class _Case(NamedTuple):
    id: str
    outcome: Outcome
    message: str = ""
    whole_file: bool = False  # A file or package. If it failed, its tests may not have run.
    subtests: Mapping[str, Outcome] = {}


@dataclass
class Results:
    """The results of one run of one command."""

    outcomes: dict[str, Outcome] = field(default_factory=dict)
    messages: dict[str, str] = field(default_factory=dict)
    unloaded: set[str] = field(default_factory=set)
    subtests: dict[str, Mapping[str, Outcome]] = field(default_factory=dict)  # Of the tests that failed, by label.
    _duplicates: Counter[str] = field(default_factory=Counter)

    def read(self, name: str, content: bytes) -> None:
        """Add a file's tests. Raises ValueError if it is not what its name says."""
        stem, _, kind = name.rpartition(".")
        try:
            for case in _READERS.get(kind, _junit)(stem, content):
                self._add(case)
        except (ElementTree.ParseError, LookupError, RecursionError, msgspec.MsgspecError) as error:
            raise ValueError(str(error)) from error

    def include(self, other: "Results", names: Mapping[str, str]) -> None:
        """Add another's tests, some under new names."""
        for name, outcome in other.outcomes.items():
            message, subtests = other.messages.get(name, ""), other.subtests.get(name, {})
            self._add(_Case(names.get(name, name), outcome, message, name in other.unloaded, subtests))

    def renamed(self, names: Mapping[str, str]) -> "Results":
        results = Results()
        results.include(self, names)
        return results

    def _add(self, case: _Case) -> None:
        name = sys.intern(case.id)  # Every run reports the same names.
        while name in self.outcomes:  # A test must not overwrite another of the same name.
            self._duplicates[case.id] += 1
            name = f"{case.id} #{self._duplicates[case.id] + 1}"
        self.outcomes[name] = case.outcome
        if case.subtests:
            self.subtests[name] = case.subtests
        if case.outcome == "failed" and case.whole_file:
            self.unloaded.add(name)
        if case.outcome == "failed" and len(self.messages) < _MAX_MESSAGES:
            self.messages[name] = case.message.strip()[-_MESSAGE_LENGTH:]


def _junit(_stem: str, content: bytes) -> Iterator[_Case]:
    suites: list[str] = []
    open_elements: list[ElementTree.Element] = []
    for event, element in ElementTree.iterparse(io.BytesIO(content), ("start", "end")):
        open_elements.append(element) if event == "start" else open_elements.pop()
        if element.tag == "testsuite":
            suites.append(element.get("name", "")) if event == "start" else suites.pop()
        elif element.tag == "testcase" and event == "end":
            yield _junit_case(element, suites)
            if open_elements:
                open_elements[-1].remove(element)
    if element.tag not in ("testsuites", "testsuite"):
        raise ValueError("it is XML, but not JUnit's")


def _junit_case(element: ElementTree.Element, suites: list[str]) -> _Case:
    name, group, file = (element.get(attribute, "") for attribute in ("name", "classname", "file"))
    module = file.removesuffix(".py").replace("/", ".")
    if file.endswith(".py") and f"{group or name}.".startswith(f"{module}."):  # As pytest itself would name it.
        parts = [file, *group[len(module) :].split("."), name] if group else [file]
    else:  # Node's own reporter, if a project uses it, gives every test the class "test".
        parts = [*suites, name] if group == "test" else [name] if group == name else [group, name]
    title = "::".join(filter(None, parts))
    faults = [child for child in element if child.tag in ("failure", "error")]
    if element.find("skipped") is not None and not faults:
        return _Case(title, "skipped")
    if not faults:
        return _Case(title, "skipped" if element.get("status") in ("notrun", "disabled") else "passed")
    whole_file = faults[0].get("message") == "collection failure" or bool(_SCRIPT.fullmatch(title))
    return _Case(title, "failed", faults[0].text or faults[0].get("message", ""), whole_file, _subtests(element))


def _subtests(element: ElementTree.Element) -> dict[str, Outcome]:
    """JUnit XML has no place for them, so the hooks for pytest and unittest write them as properties."""
    found, seen = dict[str, Outcome](), Counter[str]()
    for one in element.iterfind("properties/property[@name='patchlab-subtest']"):
        word, _, label = one.get("value", "").partition(" ")
        label = _ADDRESS.sub("", label)
        seen[label] += 1
        found[label if seen[label] == 1 else f"{label} #{seen[label]}"] = _WORDS.get(word, "skipped")
    return found


class _JestTest(Struct, rename="camel"):
    title: str
    status: str
    ancestor_titles: list[str] = []
    failure_messages: list[str] | None = None


class _JestFile(Struct, rename="camel"):
    name: str
    status: str
    assertion_results: list[_JestTest]
    message: str = ""


class _Jest(Struct, rename="camel"):
    test_results: list[_JestFile]


_WORDS: dict[str, Outcome] = {
    "passed": "passed",
    "pass": "passed",
    "ok": "passed",
    "failed": "failed",
    "fail": "failed",
}


def _jest(_stem: str, content: bytes) -> Iterator[_Case]:
    for file in msgspec.json.decode(content, type=_Jest).test_results:
        path = file.name.partition("/workspace/")[2] or file.name
        for test in file.assertion_results:
            title = "::".join([path, *test.ancestor_titles, test.title])
            yield _Case(title, _WORDS.get(test.status, "skipped"), "\n".join(test.failure_messages or ()))
        if file.status == "failed" and all(test.status != "failed" for test in file.assertion_results):
            yield _Case(path, "failed", file.message, whole_file=True)


class _GoEvent(Struct, rename="pascal"):
    action: str
    package: str = ""
    test: str = ""
    output: str = ""


def _go(_stem: str, content: bytes) -> Iterator[_Case]:
    printed: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    explained, building = set(), []
    # Before Go 1.24, a package that does not build gets a line of plain text.
    for line in content.splitlines():
        if unbuilt := re.fullmatch(rb"FAIL\t(\S+) \[\w+ failed\]", line):
            yield _Case(unbuilt[1].decode(), "failed", whole_file=True)
            continue
        event = msgspec.json.decode(line, type=_GoEvent)
        if event.action == "build-output":
            building.append(event.output)
        elif event.action == "output":
            printed[event.package, event.test].append(event.output)
        elif event.action in ("pass", "fail", "skip"):
            message = "".join(printed.pop((event.package, event.test), ()))
            if event.test:
                explained |= {event.package} if event.action == "fail" else set()
                yield _Case(f"{event.package}::{event.test}", _WORDS.get(event.action, "skipped"), message)
            elif event.action == "fail" and event.package not in explained:
                yield _Case(event.package, "failed", "".join(building) + message, whole_file=True)


def _libtest(stem: str, content: bytes) -> Iterator[_Case]:
    """Rust's log file, named PROGRAM.NUMBER. A line is a word, perhaps a remark, and the test's name."""
    for word, name in re.findall(r"^(ok|failed|ignored)\b(?:[:(].*| \(.*)? (\S+)$", content.decode(), re.MULTILINE):
        yield _Case(f"{stem.partition('.')[0]}::{name}", _WORDS.get(word, "skipped"))


_READERS: dict[str, Callable[[str, bytes], Iterator[_Case]]] = {"jest": _jest, "go": _go, "libtest": _libtest}
