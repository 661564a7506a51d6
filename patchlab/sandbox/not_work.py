"""Telling a tool's work from the caches, build output and program state that lie beside it."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence

_DEPENDENCIES = """
    node_modules bower_components .pnpm-store .yarn .next .turbo .parcel-cache .bundle .gradle .venv venv .tox .nox
    site-packages __pycache__ *.pyc *.egg-info .pytest_cache .mypy_cache .ruff_cache .hypothesis .cache
"""
# For find. Folders of these names may hold anybody's source, unless a package manager or a compiler has left its mark.
MARKED_FOLDERS = (
    r"-type d \( -name target -o -name vendor \) -exec sh -c "
    """'for mark in CACHEDIR.TAG ../pom.xml ../build.sbt autoload.php modules.txt bundle; do """
    r"""[ ! -e "$0/$mark" ] || exit 0; done; exit 1' {} \; -prune -o"""
)
CACHE_MARKS = ("pyvenv.cfg", "CACHEDIR.TAG")
_CACHES_AT_HOME = """
    .npm .npm-global .node-gyp .nvm .bun .deno .pyenv .conda .rustup .cargo/registry .cargo/git .cargo/.*-cache*
    go/pkg .config/go/telemetry .m2/repository .m2/wrapper .ivy2 .sdkman .nuget .dotnet .gem .rbenv .composer/cache
    .local/lib .local/state .local/share/uv .local/share/pnpm .local/share/pipx .local/share/virtualenv*
    .local/share/gem .local/share/mise .local/share/composer .config/composer/.htaccess .config/configstore
    .config/chromium .config/matplotlib .config/yarn .pki .fontconfig patchlab-result.json context/sources
"""

AT_HOME = [*(f"*/{name}" for name in _DEPENDENCIES.split()), *(f"./{name}" for name in _CACHES_AT_HOME.split())]

_BUILD_FOLDERS = (
    r"dist|build|_build|obj|coverage|htmlcov|CMakeFiles|cmake-build-[^/]*|test-results|playwright-report"
    r"|storybook-static|\.(nyc_output|nuxt|svelte-kit|angular|vite|output|eggs|phpunit\.cache)"
)
_BUILT_FILES = (
    r"\.(o|a|so|obj|lo|la|dll|pdb|exe|class|jar|pyo|mo|whl|egg|gem|beam|gcda|gcno|tsbuildinfo|d\.ts|js\.map|css\.map)$"
    r"|/(\.coverage(\.[^/]*)?|coverage\.(xml|out|json)|lcov\.info|junit\.xml|\.(eslint|stylelint|phpunit\.result\.)cache"
    r"|\.rspec_status|_version\.py|CMakeCache\.txt|(npm-debug|yarn-error)\.log|package-lock\.json|pnpm-lock\.yaml"
    r"|(uv|poetry|pdm|yarn|bun|Cargo|Gemfile|composer)\.lock)$"
)
# A first guess, for grep -E, on paths from the home with ./ in front. `is_build_output` decides.
BUILD_OUTPUT = rf"^\./workspace/(.*/)?({_BUILD_FOLDERS})/|{_BUILT_FILES}"
_SOURCE = re.compile(r"[^/]*\.(py|md|rs|go|java|kt|c|cc|cpp|h|cs|ts|tsx|jsx|php|rb|sh|sql)")
PROJECT_FILES = re.compile(
    r"package\.json|pyproject\.toml|setup\.py|conf\.py|Cargo\.toml|go\.mod|pom\.xml|build\.gradle(\.kts)?|mix\.exs"
    r"|CMakeLists\.txt|Makefile|meson\.build|composer\.json|Gemfile|.*\.csproj"
)
# What programs write as they are used. It is put back in the next sandbox, but nobody would miss it.
PROGRAM_STATE = re.compile(
    r"\.[^/]*_history|\.(gitconfig|lesshst|viminfo|wget-hsts|yarnrc|npmrc|ssh/known_hosts|config/(pip|uv|go)/.*)"
    r"|\.local/share/applications/[^/]*-url-handler\.desktop|\.config/mimeapps\.list"
    r"|workspace/(\.git/hooks/.*|\.git/lint-staged_unstaged\.patch|(.*/)?\.husky/_/.*)"
)


def is_build_output(path: str, project_files: Callable[[str], Collection[str] | None]) -> bool:
    """For a path from the home. `project_files` gives those of a folder, or None if it is no project's top.

    A common .gitignore also covers a `src/build` or a `src/lib`, so the name of a folder is not enough.
    """
    if re.search(_BUILT_FILES, f"/{path}"):
        return True
    top, *parts = path.split("/")
    for depth, name in enumerate(parts[:-1] if top == "workspace" else ()):
        folder, rest = "/".join(parts[:depth]), "/".join(parts[depth + 1 :])
        if re.fullmatch(_BUILD_FOLDERS, name) and project_files(folder) is not None:
            return not _SOURCE.fullmatch(rest)
        if re.fullmatch(r"(out|lib|es|esm|cjs)/.*\.[cm]?js", f"{name}/{rest}"):
            return "package.json" in (project_files(folder) or ())
    return False


def literal(path: str) -> str:
    """The pattern for `find -path` that matches this one path."""
    return "./" + re.sub(r"([\\*?\[])", r"\\\1", path)


def in_workspace(mounts: Sequence[str], tool_files: Sequence[str]) -> list[str]:
    """Patterns for `find -path`: ignored files that are not worth saving."""
    anywhere = [f"*/{name.strip('/')}" for name in (*_DEPENDENCIES.split(), *tool_files)]
    # A folder that ignores itself from within is listed by its entries.
    return [*anywhere, *(f"{pattern}/*" for pattern in anywhere), *map(literal, mounts)]


def own_state(tool: str, paths: Iterable[str]) -> list[str]:
    """Patterns for a tool's own state in the home. `paths` are more of it, its credentials, and mounts."""
    return [f"./.{tool}", f"./.{tool}[.-]*", f"./.config/{tool}", f"./.local/share/{tool}", *map(literal, paths)]
