"""Which commits a sandbox gets, and which refs name them."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from patchlab.records.lab import HISTORY_DEPTH
from patchlab.workspace.host import Host

Graph = Mapping[str, list[str]]  # Each commit's parents, newest commit first.

_FURTHEST = 5000  # A tag or a base branch that lies more commits back is not reached.
_BASE_BRANCHES = ("main", "master", "develop", "trunk")


class Ref(NamedTuple):
    name: str
    commit: str
    tagged: str = ""  # The date of an annotated tag.


@dataclass(frozen=True)
class Window:
    head: str
    commits: Graph  # With parents that lie outside it.
    refs: list[Ref]

    def first(self, count: int) -> "Window":
        return Window(self.head, dict([*self.commits.items()][:count]), self.refs)

    def graph(self, cut: Collection[str] = ()) -> Graph:
        """The commits that git will see, without those in `cut` and their ancestors. The oldest have no parents.

        Git can hide only all of a commit's parents. So a merge with one parent inside gets the others as well.
        """
        gone = _reachable(self.commits, cut)
        inside = self.commits.keys() - gone
        shown = {
            commit: parents
            for commit, parents in self.commits.items()
            if commit in inside and gone.isdisjoint(parents) and not inside.isdisjoint(parents)
        }
        reached = _reachable(shown, {self.head} & inside)
        order = dict.fromkeys([*self.commits, *sorted(reached)])
        return {commit: shown.get(commit, []) for commit in order if commit in reached}


def find_window(host: Host, head: str, depth: int, branch: str | None) -> Window:
    """The last `depth` commits. From the default depth up, it goes on to the nearest tag and the base branch."""
    refs, commits = _refs(host, branch), _listing(host, head, depth)
    tags = [ref for ref in refs if ref.name.startswith("refs/tags/")]
    # The sandbox gets nothing later than its own commit, so another branch stands where that left it.
    tips = {ref.commit for ref in refs if not ref.name.startswith("refs/tags/")}
    forks = {tip: tip if tip in commits else host.git.attempt("merge-base", head, tip) for tip in tips}
    bases = [
        Ref(ref.name, fork) for ref in refs if not ref.name.startswith("refs/tags/") and (fork := forks[ref.commit])
    ]
    if depth >= HISTORY_DEPTH and len(commits) == depth:
        kinds = [tags, [tag for tag in tags if tag.tagged], [tag for tag in tags if re.search(r"\d", tag.name)]]
        commits = _extended(host, head, commits, [*filter(None, kinds), *([base] for base in bases)])
    return Window(head, commits, [*tags, *bases])


def shallow_commits(host: Host, window: Window, graph: Graph) -> list[str]:
    """Those of the oldest commits that do have parents."""
    on_host: list[str] = []
    with suppress(FileNotFoundError):
        on_host = (host.common_folder / "shallow").read_text().split()
    return [one for one, parents in graph.items() if not parents and (window.commits.get(one) != [] or one in on_host)]


def _extended(host: Host, head: str, commits: Graph, kinds: list[list[Ref]]) -> Graph:
    """Reach the newest ref of each kind, and every commit that it lacks, so that `git describe` counts rightly."""
    wanted = [{ref.commit for ref in refs} for refs in kinds]
    listing = commits if all(commits.keys() & some for some in wanted) else _listing(host, head, _FURTHEST)
    needed = {found for some in wanted if (found := next((one for one in listing if one in some), None))}
    for target in needed - {head}:
        later = listing.keys() - _reachable(listing, [target])
        if any(parent not in listing for commit in later for parent in listing[commit]):  # Only git can tell the rest.
            asked = host.git.text("rev-list", "--boundary", f"--max-count={_FURTHEST}", head, f"^{target}", "--")
            needed.update(asked.replace("-", "").split())
        else:
            needed.update(later, *(listing[commit] for commit in later))
    if listing is commits and not needed <= commits.keys():
        listing = _listing(host, head, _FURTHEST)
    last = max((place for place, commit in enumerate(listing, 1) if commit in needed), default=0)
    return dict([*listing.items()][:last]) if last > len(commits) else commits


def _listing(host: Host, head: str, count: int) -> Graph:
    rows = host.git.text("rev-list", "--parents", f"--max-count={count}", head, "--").splitlines()
    return {commit: parents for commit, *parents in map(str.split, rows)}


def _refs(host: Host, branch: str | None) -> list[Ref]:
    """All tags of commits, and the branches that work is usually compared with."""
    own = [branch.removeprefix("refs/heads/")] if branch else []
    patterns = [f"refs/heads/{name}" for name in _BASE_BRANCHES if name not in own]
    patterns += [
        f"refs/remotes/{remote}/{name}" for remote in ("origin", "upstream") for name in (*_BASE_BRANCHES, *own, "HEAD")
    ]
    fields = ("refname", "objecttype", "objectname", "*objecttype", "*objectname", "taggerdate:unix", "symref")
    listed = host.git.attempt(
        "for-each-ref", "--format=" + " ".join(f"%({one})" for one in fields), "refs/tags", *patterns
    )
    refs: dict[str, Ref] = {}
    for name, kind, target, inner_kind, inner, date, named in (
        row.split(" ") for row in (listed or "").split("\n") if row
    ):
        if kind == "commit" and (name in patterns or name.startswith("refs/tags/")):
            refs |= {one: Ref(one, target) for one in (name, named) if one.startswith("refs/") and one != branch}
        elif inner_kind == "commit":
            refs[name] = Ref(name, inner, date or "0")
    return [*refs.values()]


def _reachable(graph: Graph, starts: Iterable[str]) -> set[str]:
    found, pending = set[str](), [*starts]
    while pending:
        if (commit := pending.pop()) not in found:
            found.add(commit)
            pending += graph.get(commit, ())
    return found
