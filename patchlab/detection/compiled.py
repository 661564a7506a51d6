"""Go, Rust and Java."""

import re
from typing import Any

from msgspec import Struct

from patchlab.detection.finding import Finding
from patchlab.detection.folder import Folder
from patchlab.detection.versions import pinned
from patchlab.workspace.paths import join

# Gradle fetches a dependency only when something needs it.
_GRADLE = "{} --no-daemon testClasses"
_GO_TEST = "go test ./..."  # It passes over other modules, even those of the same workspace.


class _Cargo(Struct, rename="kebab"):
    dependencies: dict[str, Any] = {}
    dev_dependencies: dict[str, Any] = {}
    workspace: Any = None


def detect_go(folder: Folder) -> Finding | None:
    if not folder.has("go.mod", "go.work"):
        return None
    members = folder.members("go.work")
    text = "\n".join(one.text("go.mod") for one in (folder, *members.values()))
    install = ["go mod download"]
    if (pin := pinned(folder, "go")) and pin.version.count(".") == 2:
        install.insert(0, f"GOTOOLCHAIN=go{pin.version} go version && go env -w GOTOOLCHAIN=go{pin.version}+auto || :")
    return Finding(
        "modules",
        install,
        ["go.work", *(join(path, name) for path in ("", *members) for name in ("go.mod", "go.sum"))],
        _GO_TEST if folder.has("go.mod") else None,
        re.findall(r"^(?:require)?\s+\S+?/(\S+?)(?:/v\d+)? v\S+\s*$", text, re.MULTILINE),
        whole=folder.has("go.work"),
        members=dict.fromkeys(members, _GO_TEST),
    )


def detect_rust(folder: Folder) -> Finding | None:
    if not folder.has("Cargo.toml"):
        return None
    members = folder.members("Cargo.toml")
    files = [one.parse("Cargo.toml", _Cargo) for one in (folder, *members.values())]
    return Finding(
        "Cargo",
        ["cargo fetch"],
        ["Cargo.toml", "Cargo.lock", *(f"{path}/Cargo.toml" for path in members)],
        "cargo test" if files[0].workspace is None else "cargo test --workspace",
        {name for file in files for name in (*file.dependencies, *file.dev_dependencies)},
        ignored=["/target/"],
    )


def detect_java(folder: Folder) -> Finding | None:
    if folder.has("pom.xml"):
        names = re.findall(r"<artifactId>([\w.-]+)</artifactId>", folder.text("pom.xml"))
        install = ["mvn --batch-mode --quiet dependency:go-offline"]
        return Finding("Maven", install, ["pom.xml"], "mvn test", names, packages=["maven"], ignored=["/target/"])
    if builds := folder.files("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"):
        gradle = "sh gradlew" if folder.has("gradlew") else "gradle"
        return Finding(
            "Gradle",
            [_GRADLE.format(gradle)],
            [*builds, "gradle", "gradle.lockfile", "gradle.properties"],
            f"{gradle} test",
            re.findall(r"[\w.]+:([\w.-]+)", folder.text(builds[0])),
            # Gradle has no index of its own, and most builds use the one that Maven knows.
            packages=["maven"] if folder.has("gradlew") else ["gradle", "maven"],
            ignored=["/.gradle/", "/build/"],
        )
    return None
