"""Two seeded properties, on real sandboxes. `scripts/properties` runs them for as many cases as you like."""

import io
import itertools
import os
import shutil
import tarfile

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


def test_random_trees_and_edits_come_back_exact(user, request):
    numbers = itertools.count()

    @check(request, 5, EDITS, EDITS, EDITS, st.sampled_from(ATTRIBUTES), st.booleans(), st.booleans())
    def _(case):
        committed, dirty, work, attributes, autocrlf, cached = case
        project = user.repository(f"case-{next(numbers)}", {})
        project.git("config", "core.autocrlf", str(autocrlf))
        files = edited({".gitattributes": ("file", attributes.encode())}, committed)
        replace_files(project, files)
        project.commit()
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
        assert bool(user.record(report["id"])["sandbox"]["checkout"]) == cached
        user.run("apply", report["id"])

        # A change that git's own conversion undoes cannot be committed; it must be named and saved.
        undone = [one["path"] for one in report["leftovers"] if one["saved"] and "conversion" in one["reason"]]
        assert len(undone) == len(report["leftovers"])
        assert project.files() == wanted | {path: files[path] for path in undone}
        replace_files(twin, wanted)
        assert project.git("rev-parse", f"{report['branch']}^{{tree}}") == as_git_stores(twin)
        user.run("destroy", report["id"])


FILES = ["f0", "f1", "dir/f2", "dir/f3"]
CHANGE = st.tuples(st.sampled_from(FILES), st.booleans())  # A file, and whether it is deleted.
STEPS = st.lists(
    st.tuples(st.sampled_from(["session", "session", "host edit", "host commit", "apply", "revert"]), CHANGE),
    min_size=6,
    max_size=10,
)


def three_way(base, host, lab):
    """Whole files at a time. None if both sides changed one."""
    merged = {}
    for name in FILES:
        versions = [side.get(name) for side in (base, host, lab)]
        if len(set(versions)) == 3:
            return None
        merged[name] = versions[2] if versions[0] == versions[1] else versions[1]
    return {name: text for name, text in merged.items() if text}


def test_random_life_cycles_agree_with_a_model(user, request):
    numbers = itertools.count()

    def texts(files):
        return {name: content.decode() for name, (_, content) in files.items()}

    def set_host(project, files):
        replace_files(project, {name: ("file", text.encode()) for name, text in files.items()})

    @check(request, 2, STEPS, st.booleans())
    def _(case):
        # Every version of a file is unlike all others, so git sees no renames.
        host = {name: os.urandom(16).hex() for name in FILES[1:]}
        project = user.repository(f"case-{next(numbers)}", host)
        user.configure("")
        if case[1]:
            user.warm(project)
        lab, base, result, before_apply = user.session(project, "true").id, dict(host), dict(host), None
        for action, (name, deleting) in [*case[0], ("apply", ("", False))]:
            text = os.urandom(16).hex()
            change = {} if deleting else {name: text}
            merged = three_way(base, host, result)
            if action.startswith("host"):
                set_host(project, host := {other: host[other] for other in host if other != name} | change)
                if action == "host commit":
                    project.commit()
            elif action == "revert" and before_apply is not None:
                set_host(project, host := before_apply)
                project.commit()
            elif action == "apply":
                user.run("apply", lab, code=1 if merged is None else 0)
                if merged is not None:
                    before_apply, host, base = host, merged, result
            elif action == "session" and merged is not None:
                script = f"rm -f {name}" if deleting else f"mkdir -p dir; printf {text} > {name}"
                done = user.run("resume", lab, "-p", f"tar --exclude=.git -cf - .; {script}")
                assert texts(files_of_tar(done.stdout_bytes)) == merged
                base, result = host, {other: merged[other] for other in merged if other != name} | change
            assert texts(project.files()) == host
        pending = sorted(name for name in FILES if base.get(name) != result.get(name))
        assert sorted(one["path"] for one in user.json("diff", lab)) == pending
        user.run("destroy", lab, "--force")
