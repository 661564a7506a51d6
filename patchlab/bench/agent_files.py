"""What an agent gets of a task, as files on the host."""

from pathlib import Path

from patchlab.bench import trees
from patchlab.bench.suite import Suite, require_empty
from patchlab.bench.task import PROMPT, Bundle
from patchlab.workspace.git import Git
from patchlab.workspace.store import IDENTITY, RAW_ATTRIBUTES


def write_agent_files(suite: Suite, bundle: Bundle, out: Path) -> None:
    require_empty(out)
    workspace, base = out.resolve() / "workspace", bundle.task.base
    with suite.reading() as store:
        trees.require_files(store, bundle.task)
        workspace.mkdir(parents=True)
        git = Git.as_user(suite.context, workspace).using(**IDENTITY)
        git.run("init", "--quiet", "--template=", "--object-format=sha1")
        store.pack(store.new_objects(store.empty_tree, base), workspace / ".git/objects/pack")
    (workspace / ".git/info").mkdir(exist_ok=True)
    (workspace / ".git/info/attributes").write_text(RAW_ATTRIBUTES)
    git.run("reset", "--quiet", "--hard", git.text("commit-tree", "--no-gpg-sign", "-m", "Base", base))
    (out / "task.md").write_bytes(bundle.files[PROMPT])
