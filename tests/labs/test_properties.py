"""Two seeded properties, on real sandboxes. `scripts/properties` runs them for as many cases as you like."""

import io
import itertools
import os
import shutil
import tarfile

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from tests.support.user import Repository, files_of_tar

NAMES = [
    "a",
    "b.txt",
    "c.bin",
    "A",
    "with space",
    'q"uote',
    "é",
    "e\u0301",
    "new\nline",
    "\udcff",
    "-n",
    "x\\y",
    "*",
    "#",
]
PATHS = st.lists(st.sampled_from(NAMES), min_size=1, max_size=3).map("/".join)
CONTENTS = st.binary(max_size=40) | st.lists(st.sampled_from([b"x", b"\n", b"\r\n", b"\xe9", b" "])).map(b"".join)
ENTRIES = st.tuples(st.sampled_from(["file", "executable"]), CONTENTS) | st.tuples(
    st.just("link"), st.sampled_from([b"a", b"../..", b"/etc/passwd", b"no where"])
)
EDITS = st.lists(st.tuples(PATHS, st.none() | ENTRIES), min_size=1, max_size=12)
ATTRIBUTES = ["", "* -text", "* text=auto", "*.txt text eol=crlf", "*.txt eol=lf", "*.bin binary", "* -diff"]


def check(request, default_cases, *strategies):
    """Run the decorated function on seeded cases. Each takes seconds, so a failing one is not shrunk."""

    def run(function):
        cases = request.config.getoption("cases") or default_cases
        options = settings(
            max_examples=cases, deadline=None, database=None, phases=[Phase.generate], suppress_health_check=HealthCheck
        )
        seed(request.config.getoption("seed"))(options(given(st.tuples(*strategies))(function)))()

    return run


def edited(files, edits):
    files = dict(files)
    for path, entry in edits:
        files = {p: e for p, e in files.items() if not (f"{p}/".startswith(f"{path}/") or path.startswith(f"{p}/"))}
        files |= {path: entry} if entry else {}
    return files


def as_tar(files):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for path, (kind, content) in files.items():
            member = tarfile.TarInfo(path)
            if kind == "link":
                member.type, member.linkname = tarfile.SYMTYPE, os.fsdecode(content)
            else:
                member.size, member.mode = len(content), 0o755 if kind == "executable" else 0o644
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def replace_files(repository, files):
    for path in repository.path.iterdir():
        if path.name != ".git":
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    for name, (kind, content) in files.items():
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        if kind == "link":
            (repository / name).symlink_to(os.fsdecode(content))
        else:
            (repository / name).write_bytes(content)
            (repository / name).chmod(0o755 if kind == "executable" else 0o644)


def as_git_stores(repository):
    repository.git("add", "-A")
    return repository.git("write-tree")


@pytest.mark.parametrize("cases", [3, pytest.param(12, marks=pytest.mark.thorough)])
def test_random_trees_and_edits_come_back_exact(user, request, cases):
    numbers = itertools.count()

    @check(request, cases, EDITS, EDITS, EDITS, st.sampled_from(ATTRIBUTES), st.booleans(), st.booleans())
    def _(case):
        committed, dirty, work, attributes, autocrlf, cached = case
        project = user.repository(f"case-{next(numbers)}", {})
        project.git("config", "core.autocrlf", str(autocrlf))
        files = edited({".gitattributes": ("file", attributes.encode())}, committed)
        replace_files(project, files)
        project.commit()
        tracked = set(files)
        user.configure("")
        if cached:
            user.warm(project)
        replace_files(project, files := edited(files, dirty))
        twin = Repository(user, shutil.copytree(project, project.path.with_suffix(".twin"), symlinks=True))
        wanted = edited(files, work)

        script = "tar --exclude=.git -cf - .; find . -mindepth 1 -maxdepth 1 ! -name .git -exec rm -r {} +; tar -xf -"
        done = user.run("create", project, "--tool=shell", "--network=none", "--", "-ec", script, stdin=as_tar(wanted))
        assert files_of_tar(done.stdout_bytes) == files
        report = user.json("extract", cwd=project)
        assert bool(user.record(report["id"])["sandbox"]["spare"]) == cached
        user.run("apply", report["id"])

        # A change that git's own conversion undoes cannot be committed; it must be named and saved.
        undone = [one["path"] for one in report["leftovers"] if one["saved"] and "conversion" in one["reason"]]
        copies = [one["path"] for one in report["leftovers"] if "untracked file of yours" in one["reason"]]
        assert len(undone) + len(copies) == len(report["leftovers"])
        assert {wanted[path][1] for path in copies} <= {files[path][1] for path in files.keys() - tracked}
        assert project.files() == wanted | {path: files[path] for path in undone}
        # The branch has an untracked file only if the session changed it.
        private = {path for path in files.keys() - tracked if wanted.get(path) == files[path] or path in undone}
        replace_files(twin, edited(wanted, [(p, files.get(p) if p in tracked else None) for p in {*private, *copies}]))
        assert project.git("rev-parse", f"{report['branch']}^{{tree}}") == as_git_stores(twin)
        user.run("destroy", report["id"])


GIT_ACTIONS = {
    "commit": "git add -A; git commit -q --allow-empty -m Step{}",
    "commit one": "git add -A one || :; git commit -q --allow-empty -m Step{}",
    "amend": "git add -A; git commit -q --allow-empty $(git log -1 | grep -q Step && echo --amend) -m Step{}",
    "soft reset": "! git log -1 --format=%s | grep -q Step || git reset -q --soft HEAD~",
    "hard reset": "! git log -1 --format=%s | grep -q Step || git reset -q --hard HEAD~",
    "nothing": ":",
}
ROUNDS = st.lists(st.tuples(EDITS, EDITS, st.sampled_from(["commit", *GIT_ACTIONS])), min_size=3, max_size=6)


@pytest.mark.parametrize("cases", [2, pytest.param(12, marks=pytest.mark.thorough)])
def test_random_commits_amends_and_resets_in_two_repositories_come_back_exact(user, request, cases):
    numbers = itertools.count()

    @check(request, cases, EDITS, EDITS, ROUNDS)
    def _(case):
        folder, script = user.folder / f"case-{next(numbers)}", "set -e"
        projects = {name: user.repository(f"{folder.name}/{name}", {}) for name in ("one", "two")}
        files = {name: edited({}, edits) for name, edits in zip(projects, case, strict=False)}
        for name, project in projects.items():
            replace_files(project, files[name]), project.commit()
        (folder / "rounds").mkdir()
        for number, (*edits, action) in enumerate(case[2]):
            files = {name: edited(files[name], own) for name, own in zip(files, edits, strict=True)}
            whole = {f"{name}/{path}": entry for name in files for path, entry in files[name].items()}
            (folder / "rounds" / str(number)).write_bytes(as_tar(whole))
            script += f"\nrm -rf one two; tar -xf ~/context/rounds/{number}; {GIT_ACTIONS[action].format(number)}"
        script += "\ngit log --reverse --format=%s | sed 's/^/> /'"
        flags = ["--mount=one", "--source", projects["two"], "--mount=two", "--context", folder / "rounds"]
        done = user.session(projects["one"], script, *flags)
        workspace, made = user.sandbox_files(done.id), [row[2:] for row in done.err.split("\n") if row[:6] == "> Step"]
        for revision in user.json("history", done.id)[1:]:
            user.run("apply", done.id, "--all", f"--revision={revision['revision']}")
        assert {f"{name}/{path}": one for name in projects for path, one in projects[name].files().items()} == workspace
        for project in projects.values():
            arrived = [subject for subject in reversed(project.subjects()) if subject.startswith("Step")]
            assert (arrived, project.git("status", "--short")) == ([one for one in made if one in arrived], "")
            assert project.git("rev-parse", "HEAD^{tree}") == project.git("rev-parse", f"patchlab/{done.id}^{{tree}}")
        user.run("destroy", done.id, "--force")


NAMES_IN_MODEL = ["f0", "f1", "{}/f2", "{}/f3"]
TOOL = ["edit", "commit", "branch", "side branch", "stash", "pop", "rename"]
HOST = ["edit", "commit", "stash", "pop", "switch", "rename", "apply", "revert"]
ACTIONS = [*(f"tool_{one}" for one in TOOL), *(f"host_{one}" for one in HOST)]
# Every action comes once in each case, in any order, with a file and whether that is deleted.
STEPS = st.tuples(
    st.permutations([one.replace(" ", "_") for one in [*ACTIONS, "host_switch"]]),
    st.lists(st.tuples(st.sampled_from(NAMES_IN_MODEL), st.booleans()), min_size=16, max_size=16),
)


def three_way(base, host, lab):
    """Whole files at a time, following renames. None for a conflict."""

    def fate(side, name):
        moved = (new for new, text in side.items() if new not in base and text == base[name] and name not in side)
        place = next(moved, name)
        return (place, side[place]) if place in side else None

    def either(old, one, other):
        return one if other == old else other if one in (old, other) else ...

    merged, accounted = [], (set(), set())
    for name, text in base.items():
        fates = fate(host, name), fate(lab, name)
        for names, one in zip(accounted, fates, strict=True):
            names.update(one[:1] if one else ())
        if all(fates):
            merged.append((either(name, fates[0][0], fates[1][0]), either(text, fates[0][1], fates[1][1])))
        elif any(one not in (None, (name, text)) for one in fates):
            return None
    for side, names in zip((host, lab), accounted, strict=True):
        merged += [(name, text) for name, text in side.items() if name not in names]
    clash = any(... in pair for pair in merged) or len(dict(merged)) < len(set(merged))
    return None if clash else dict(merged)


def texts(files):
    return {name: content.decode() for name, (_, content) in files.items()}


def changed(files, name, deleting):
    """Every version of a file is unlike all others, so git sees only the renames that the model does."""
    name = name.format("moved" if any(one.startswith("moved/") for one in files) else "dir")
    return name, {one: files[one] for one in files if one != name} | ({} if deleting else {name: os.urandom(16).hex()})


def renamed(files):
    old, new = ("moved", "dir") if any(one.startswith("moved/") for one in files) else ("dir", "moved")
    if any(one.startswith(f"{new}/") for one in files):
        return "true", files
    return f"[ ! -d {old} ] || mv {old} {new}", {one.replace(f"{old}/", f"{new}/"): files[one] for one in files}


class Model:
    """A lab on `main` and its host, as dicts, beside the real ones."""

    def __init__(self, user, name, cached):
        self.host = {name.format("dir"): os.urandom(16).hex() for name in NAMES_IN_MODEL[1:]}
        self.user, self.project = user, user.repository(name, self.host)
        user.configure("")
        if cached:
            user.warm(self.project)
        self.lab = user.session(self.project, "true").id
        self.base = self.result = self.committed = self.host
        self.away, self.saw_uncommitted, self.before_apply, self.host_stashed = False, False, None, None
        self.stashes, self.branches = [], {}

    @property
    def merged(self):
        return three_way(self.base, self.host, self.result)

    def session(self, script, result):
        """It starts with the merged files, and with every stash and side branch."""
        checks = [f"test $(git stash list | wc -l) = {len(self.stashes)}"]
        checks += [f"test $(git show {branch}:{name}) = {text}" for branch, (name, text) in self.branches.items()]
        done = self.user.run(
            "resume", self.lab, "-p", "; ".join(["set -e; tar --exclude=.git -cf - .", *checks, script])
        )
        assert texts(files_of_tar(done.stdout_bytes)) == self.merged
        self.base, self.result = self.host, result
        self.saw_uncommitted = self.host != self.committed

    def edit(self, name, deleting):
        name, files = changed(self.merged, name, deleting)
        return (
            name,
            files,
            f"rm -f {name}" if deleting else f"mkdir -p $(dirname {name}); printf {files[name]} > {name}",
        )

    def tool_edit(self, *change):
        _, files, script = self.edit(*change)
        self.session(script, files)

    def tool_commit(self, *change, first="true"):
        _, files, script = self.edit(*change)
        self.session(f"{first}; {script}; git add -A; git commit -q --allow-empty -m Work", files)

    def tool_branch(self, *change):
        self.tool_commit(*change, first="git switch -qc work")

    def tool_side_branch(self, name, _):
        name, files, script = self.edit(name, False)
        self.session(f"git switch -qc side; {script}; git add -A; git commit -qm Side; git switch -q -", self.merged)
        self.branches["side"] = name, files[name]

    def tool_stash(self, name, _):
        name, files, script = self.edit(name, False)
        stash = name, self.merged.get(name), files[name]
        self.session(f"{script}; git stash -qu", self.merged)
        self.stashes.append(stash)

    def tool_pop(self, *_):
        if self.stashes and self.merged.get(self.stashes[-1][0]) == self.stashes[-1][1]:
            self.session("git stash pop -q", self.merged | {self.stashes[-1][0]: self.stashes[-1][2]})
            self.stashes.pop()

    def tool_rename(self, *_):
        self.session(*renamed(self.merged))

    def write(self, files):
        replace_files(self.project, {name: ("file", text.encode()) for name, text in files.items()})
        if not self.away:
            self.host = files

    def host_edit(self, *change):
        self.write(changed(texts(self.project.files()), *change)[1])

    def commit(self):
        self.project.commit()
        self.committed = self.host

    def host_commit(self, *change):
        self.host_edit(*change)
        self.commit()

    def host_rename(self, *_):
        self.write(renamed(texts(self.project.files()))[1])

    def host_stash(self, *_):
        if not self.away and self.host != self.committed:
            self.project.git("stash", "--include-untracked")
            self.host_stashed, self.host = (self.committed, self.host), self.committed

    def host_pop(self, *_):
        if not self.away and self.host_stashed and self.host == self.committed == self.host_stashed[0]:
            self.project.git("stash", "pop")
            self.host = self.host_stashed[1]

    def host_switch(self, *change):
        """The other branch always differs, and none of that may reach the lab."""
        self.commit()
        if self.away:
            self.project.git("switch", "main")
            self.away = False
        elif self.merged is not None:
            if self.saw_uncommitted:  # It would stay in the lab for as long as the branch is not checked out.
                self.session("true", self.merged)
            self.project.git("switch", "-C", "other")
            self.away = True
            self.host_commit(change[0], False)

    def host_apply(self, *_):
        if self.away:
            self.host_switch()
        merged = self.merged
        self.user.run("apply", self.lab, code=1 if merged is None else 0)
        if merged is not None:
            self.before_apply, self.host, self.base = self.host, merged, self.result
            names = self.project.git("ls-tree", "-r", "--name-only", "HEAD").split()
            self.committed = {name: self.project.git("show", f"HEAD:{name}") for name in names}

    def host_revert(self, *_):
        if not self.away and self.before_apply is not None:
            self.write(self.before_apply)
            self.commit()


@pytest.mark.thorough
def test_random_life_cycles_agree_with_a_model(user, request):
    numbers = itertools.count()

    @check(request, 4, STEPS, st.booleans())
    def _(case):
        model = Model(user, f"case-{next(numbers)}", case[1])
        for action, change in [*zip(*case[0], strict=True), ("host_apply", ())]:
            print(action, change)
            if action.startswith("host") or model.merged is not None:
                getattr(model, action)(*change)
            assert model.away or texts(model.project.files()) == model.host
        pending = sorted(
            name for name in {*model.base, *model.result} if model.base.get(name) != model.result.get(name)
        )
        assert sorted(one["path"] for one in user.json("diff", model.lab)) == pending
        if model.stashes or model.branches:
            user.run("destroy", model.lab, code=1)
        user.run("destroy", model.lab, "--force")
