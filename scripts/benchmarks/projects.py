"""The repositories that are measured."""

import json
import random
import time
from pathlib import Path

from tests.support.user import Repository, User

SIZES = {"small": 50, "medium": 7_000, "large": 79_000}
EDITED = "benchmark.txt"
EDIT = f"echo edit >> {EDITED}"
# Installs then work behind a proxy that has its own certificate authority.
CERTIFICATES = "ca_certificates: [/etc/ssl/certs/ca-certificates.crt]\n"


def generate(user: User, files: int) -> Repository:
    """Folders of 15 files of about 6 KB, three levels deep."""
    chance = random.Random(files)
    lines = [f"value_{number} = compute({chance.getrandbits(40)}, '{'x' * (number % 30)}')\n" for number in range(5000)]
    project = user.repository(files={}, commit=False)
    for number in range(files):
        folder = number // 15
        name = f"part{folder // 400}/group{folder // 20 % 20}/unit{folder % 20}/file{number}.txt"
        project.write({name: "".join(chance.choices(lines, k=chance.randint(10, 220)))})
    project.git("-c", "core.compression=1", "add", "-A")
    project.git("commit", "--quiet", "-m", "Generated")
    project.git("repack", "-adq", "--window=0")
    return project


def prepare(user: User, tree: str) -> Repository:
    user.write(".gitconfig", (user.home / ".gitconfig").read_text() + "[gc]\nauto = 0\n")
    if tree in SIZES:
        project = generate(user, SIZES[tree])
    else:
        project = Repository(user, user.folder / "project")
        Repository(user, user.folder).git("clone", "--quiet", Path(tree).resolve(), project)
    # The copy recipe installs nothing, so neither does Patchlab.
    unwanted = [
        "python",
        "node",
        "php",
        "go",
        "rust",
        "ruby",
        "java",
        "c",
        "make",
        "compose",
        "postgresql",
        "redis",
        "mariadb",
        "containerfile",
    ]
    project.commit({EDITED: "start\n", ".patchlab.json": json.dumps({"ignore_detected": unwanted})})
    time.sleep(1)  # Git reads again any file that is as new as its index.
    project.git("status")
    return project
