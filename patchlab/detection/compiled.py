"""Go, Rust and Java."""

import re
from typing import Any

from msgspec import Struct

from patchlab.detection.finding import Finding
from patchlab.detection.folder import Folder

# Gradle fetches a dependency only when something needs it.
_GRADLE = "{} --no-daemon testClasses"


class _Cargo(Struct, rename="kebab"):
    dependencies: dict[str, Any] = {}
    dev_dependencies: dict[str, Any] = {}


def detect_go(folder: Folder) -> Finding | None:
    if not folder.has("go.mod"):
        return None
    direct = re.findall(r"^(?:require)?\s+\S+?/(\S+?)(?:/v\d+)? v\S+\s*$", folder.text("go.mod"), re.MULTILINE)
    return Finding("modules", ["go mod download"], ["go.mod", "go.sum", "go.work"], "go test ./...", direct)


def detect_rust(folder: Folder) -> Finding | None:
    if not folder.has("Cargo.toml"):
        return None
    file = folder.parse("Cargo.toml", _Cargo)
    return Finding(
        "Cargo",
        ["cargo fetch"],
        ["Cargo.toml", "Cargo.lock", *folder.files("rust-toolchain*")],
        "cargo test",
        {*file.dependencies, *file.dev_dependencies},
        version="stable" if folder.files("rust-toolchain", "rust-toolchain.toml") else "",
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
