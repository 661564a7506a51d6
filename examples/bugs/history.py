"""Makes a git repository in which each bug is put in and then fixed, for `patchlab bench mine` to find."""

import argparse
import shutil
import subprocess
import tomllib
from pathlib import Path

HERE = Path(__file__).parent
HIDDEN_TEST = "from datetime import date\n\nfrom depot import {module}\n\n\ndef test_it():\n    assert {check}\n"


def commit(folder: Path, message: str) -> None:
    git = ["git", "-C", str(folder), "-c", "user.name=Patchlab", "-c", "user.email=patchlab@localhost"]
    subprocess.run([*git, "add", "--all"], check=True)
    subprocess.run([*git, "commit", "--quiet", "--no-gpg-sign", "--message", message], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="it must not exist")
    folder = parser.parse_args().folder
    if folder.exists():
        parser.error(f"{folder} exists")
    shutil.copytree(HERE / "project", folder)
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main", str(folder)], check=True)
    commit(folder, "Start")
    for bug in tomllib.loads((HERE / "bugs.toml").read_text())["bugs"]:
        module, hidden = folder / "depot" / f"{bug['module']}.py", folder / "tests" / "test_issue.py"
        right = module.read_text()
        assert right.count(bug["right"]) == 1, bug["kind"]
        module.write_text(right.replace(bug["right"], bug["wrong"]))
        hidden.unlink(missing_ok=True)
        commit(folder, f"Put in a bug: {bug['kind']}")
        module.write_text(right)
        hidden.write_text(HIDDEN_TEST.format(**bug))
        commit(folder, f"{bug['title']}\n\n{bug['issue']}")


if __name__ == "__main__":
    main()
