"""The grader of a task that was exported to Harbor. It runs there, in the workspace, and writes the reward."""

import io
import json
import os
import shutil
import subprocess
from pathlib import Path

from pathspec import GitIgnoreSpec

from patchlab.evidence.replies import Reply, receive

_INSTALLED = {".git", "node_modules", "vendor", ".venv", "target"}


def put_tests_in_place(here: Path, globs: list[str], deleted: list[str]) -> None:
    is_guarded = GitIgnoreSpec.from_lines(globs).match_file
    for parent, folders, names in os.walk("."):
        links = [name for name in folders if Path(parent, name).is_symlink()]
        folders[:] = [name for name in folders if name not in _INSTALLED and not name.endswith(".egg-info")]
        for path in (Path(parent, name) for name in (*names, *links)):
            if is_guarded(str(path)) or str(path) in deleted:
                path.unlink()
    subprocess.run(["tar", "-xmf", here / "guarded.tar"], check=True)


def main() -> None:
    here, reward = Path(__file__).parent, Path("/logs/verifier/reward.txt")
    config = json.loads((here / "orders.json").read_bytes())
    reward.parent.mkdir(parents=True, exist_ok=True)
    reward.write_text("0\n")
    put_tests_in_place(here, config["globs"], config["deleted"])
    shutil.rmtree("/patchlab", ignore_errors=True)
    shutil.copytree(here / "runners", "/patchlab/runners")
    Path("/patchlab/sandbox.sh").touch()  # There is no sandbox for the server to wait for, or to stop.
    Path("/patchlab/environment.sh").touch()  # The image's own variables are all that there are.

    asked = "".join(f"{number} {config['timeout']} 0 0 0\n" for number in range(len(config["commands"])))
    server = ["sh", "/patchlab/runners/serve.sh", str(Path.cwd())]
    answers = io.BytesIO(subprocess.run(server, input=asked.encode(), stdout=subprocess.PIPE).stdout)
    answers.readline()  # It says that it is ready.
    passed = set()
    for prefix, text in config["commands"]:
        receive(answers, reply := Reply())
        print(reply.output)
        outcomes = reply.results.outcomes if reply.results else {}
        passed |= {prefix + name for name, outcome in outcomes.items() if outcome == "passed"}
        passed |= set() if reply.exit_code else {prefix + text}
    missed = [name for name in config["expected"] if name not in passed]
    print(f"{len(missed)} of the {len(config['expected'])} expected tests did not pass.", *missed[:50], sep="\n")
    reward.write_text("0\n" if missed else "1\n")


if __name__ == "__main__":
    main()
