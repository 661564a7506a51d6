"""Comparing providers on fixes that have been made: how often does each find a file that the fix changed?"""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from patchlab.errors import PatchlabError
from patchlab.repair.retrieval.corpus import Document, is_source
from patchlab.repair.retrieval.history import History
from patchlab.repair.retrieval.providers import rank
from patchlab.repair.retrieval.query import parse_query
from patchlab.repair.workspace import FILE_BYTES, Workspace, read_text

log = logging.getLogger(__name__)

_DEPTH = 10
_DATASET_BYTES = 512 * 2**20


class Fix(Struct):
    """The fields of a SWE-bench instance that are needed."""

    instance_id: str
    base_commit: str
    problem_statement: str
    patch: str

    @property
    def paths(self) -> set[str]:
        return set(re.findall(r"^--- a/([^\t\r\n]+)", self.patch, re.MULTILINE))


class Figures(Struct):
    provider: str
    fixes: int
    first: float
    top_5: float
    reciprocal_rank: float  # Its mean, within the first ten.
    ranks: dict[str, int | None]


def read_fixes(path: Path) -> list[Fix]:
    text = read_text(path, _DATASET_BYTES)
    try:
        if text.lstrip().startswith("["):
            return msgspec.json.decode(text, type=list[Fix])
        return msgspec.json.Decoder(Fix).decode_lines(text)
    except msgspec.MsgspecError as error:
        hint = "It should hold SWE-bench instances, as `patchlab bench export` writes them."
        raise PatchlabError("invalid_file", f"{path} cannot be read: {error}.", hint) from error


def evaluate(fixes: Sequence[Fix], clones: Sequence[Workspace], providers: Sequence[str]) -> list[Figures]:
    ranks: dict[str, dict[str, int | None]] = {name: {} for name in providers}
    for fix, corpus, history in corpora(fixes, clones):
        query = parse_query(fix.problem_statement)
        for name in providers:
            ranked = rank(name, query, corpus, history, _DEPTH)
            places = (place for place, one in enumerate(ranked, 1) if one.path in fix.paths)
            ranks[name][fix.instance_id] = next(places, None)
    if not (count := len(ranks[providers[0]])):
        raise PatchlabError("no_fixes", "No fix starts from a commit that is here.", "Give a --repo for each project.")
    return [
        Figures(
            provider=name,
            fixes=count,
            first=sum(place == 1 for place in found.values()) / count,
            top_5=sum(place <= 5 for place in found.values() if place) / count,
            reciprocal_rank=sum(1 / place for place in found.values() if place) / count,
            ranks=found,
        )
        for name, found in ranks.items()
    ]


def corpora(fixes: Sequence[Fix], clones: Sequence[Workspace]) -> Iterator[tuple[Fix, list[Document], History]]:
    """Read from git's objects, so nothing is checked out. A file that the last fix had too is not read again."""
    known: dict[tuple[str, str], Document] = {}
    for fix in fixes:
        if not (clone := next((one for one in clones if one.has_commit(fix.base_commit)), None)):
            log.warning("Skipping %s: no --repo has its base commit.", fix.instance_id)
            continue
        rows = (row.split("\t", 1) for row in clone.git("ls-tree", "-rlz", fix.base_commit).split("\0")[:-1])
        files = [(path, *facts.split()) for facts, path in rows if is_source(path) and facts.startswith("100")]
        wanted = [(path, oid) for path, _, _, oid, size in files if int(size) <= FILE_BYTES and not clone.is_test(path)]
        new = [key for key in wanted if key not in known]
        for key, content in zip(new, clone.blobs([oid for _, oid in new]), strict=True):
            known[key] = Document(key[0], content.decode("utf-8-sig", "replace"))
        known = {key: known[key] for key in wanted}
        yield fix, list(known.values()), History(clone, fix.base_commit)
