"""The files that were changed by past commits whose messages are like the issue."""

import functools
import heapq
import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import dataclass

from patchlab.errors import PatchlabError
from patchlab.repair.retrieval.query import Query
from patchlab.repair.retrieval.terms import bm25, terms_of, words_of
from patchlab.repair.workspace import Workspace

log = logging.getLogger(__name__)

_ENTRY = re.compile(r"commit (\w+)\n([^\0]*)\0")
_COMMITS = 10_000
_ENOUGH = 3000  # In a shorter history, even the most similar commits are less often about the same thing.
_MESSAGE_CHARACTERS = 500
_SIMILAR = 50
_MAX_FILES = 20  # A larger commit says little about any one of its files.


@dataclass(frozen=True)
class History:
    workspace: Workspace
    commit: str = "HEAD"  # Only this commit and its ancestors are read.

    def scores(self, query: Query, paths: Container[str]) -> dict[str, float]:
        """Between 0 and 1, for those of the paths that have one. Empty where there is no repository, or no commit."""
        try:
            messages = self._messages()
            similar = _most_similar(query, messages)
            changed = self._changed([*similar])
        except PatchlabError as error:
            log.debug("Ranking without the history: %s", error.message)
            return {}
        found = defaultdict[str, float](float)
        for commit, files in changed.items():
            for path in files if len(files) <= _MAX_FILES else ():
                if path in paths:
                    found[path] += similar[commit] / math.sqrt(len(files))
        most, trust = max(found.values(), default=0), min(1, len(messages) / _ENOUGH) ** 0.3
        return {path: trust * math.sqrt(score / most) for path, score in found.items()}

    def _messages(self) -> dict[str, str]:
        flags = [f"--max-count={_COMMITS}", "--no-merges", "--format=%B%x00"]
        return dict(_ENTRY.findall(self._git("rev-list", *flags, self.commit, "--")))

    def _changed(self, commits: list[str]) -> dict[str, list[str]]:
        """A first commit, like the oldest of a shallow clone, counts as changing nothing."""
        flags = ["--stdin", "-r", "-z", "--name-only", "--no-renames", "--relative"]
        changed: dict[str, list[str]] = {}
        paths: list[str] = []
        for field in self._git("diff-tree", *flags, stdin="".join(f"{one}\n" for one in commits)).split("\0")[:-1]:
            if field in commits:
                paths = changed[field] = []
            else:
                paths.append(field)
        return changed

    def _git(self, *arguments: str, stdin: str = "") -> str:
        """A partial clone would otherwise download what it lacks."""
        return self.workspace.git("-c", "protocol.allow=never", *arguments, stdin=stdin.encode())


def _most_similar(query: Query, messages: dict[str, str]) -> dict[str, float]:
    scores = bm25(query.terms, [_terms(message[:_MESSAGE_CHARACTERS]) for message in messages.values()])
    found = {commit: score for commit, score in zip(messages, scores, strict=True) if score}
    return {commit: found[commit] for commit in heapq.nlargest(_SIMILAR, found, key=found.__getitem__)}


@functools.lru_cache(2 * _COMMITS)  # `eval-retrieval` reads the same messages for one fix after another.
def _terms(message: str) -> Counter[str]:
    return terms_of(words_of(message))
