"""Telling a tool's work from the caches, build output and program state that lie beside it."""

import re
from collections.abc import Iterable, Sequence

_DEPENDENCIES = """
    node_modules bower_components .pnpm-store .yarn .next .turbo .parcel-cache .bundle .gradle .venv venv .tox .nox
    site-packages __pycache__ *.pyc *.egg-info .pytest_cache .mypy_cache .ruff_cache .hypothesis .cache
"""
# These names mean dependencies only inside a project.
_IN_A_PROJECT = ("vendor", "target")
_CACHES_AT_HOME = """
    .npm .npm-global .node-gyp .nvm .bun .deno .pyenv .conda .rustup .cargo/registry .cargo/git .cargo/.*-cache*
    go/pkg .config/go/telemetry .m2/repository .m2/wrapper .ivy2 .sdkman .nuget .dotnet .gem .rbenv .composer/cache
    .local/lib .local/state .local/share/uv .local/share/pnpm .local/share/pipx .local/share/virtualenv*
    .local/share/gem .local/share/mise .local/share/composer .config/composer/.htaccess .config/configstore
    .config/chromium .config/matplotlib .config/yarn .pki .fontconfig patchlab-result.json context/sources
"""

AT_HOME = [
    *(f"*/{name}" for name in _DEPENDENCIES.split()),
    *(f"./*/{name}" for name in _IN_A_PROJECT),
    *(f"./{name}" for name in _CACHES_AT_HOME.split()),
]

# For paths from the home, with ./ in front. Both grep -E and Python read it.
BUILD_OUTPUT = (
    r"^\./workspace/(.*/)?(dist|build|_build|obj|coverage|htmlcov|CMakeFiles|cmake-build-[^/]*|test-results"
    r"|playwright-report|storybook-static|\.(nyc_output|nuxt|svelte-kit|angular|vite|output|eggs|phpunit\.cache))/"
    r"|^\./workspace/(.*/)?(out|lib|es|esm|cjs)/.*\.[cm]?js$"
    r"|\.(o|a|so|obj|lo|la|dll|pdb|exe|class|jar|pyo|mo|whl|egg|gem|beam|gcda|gcno|tsbuildinfo|d\.ts|js\.map|css\.map)$"
    r"|/(\.coverage(\.[^/]*)?|coverage\.(xml|out|json)|lcov\.info|junit\.xml|\.(eslint|stylelint|phpunit\.result\.)cache"
    r"|\.rspec_status|_version\.py|CMakeCache\.txt|(npm-debug|yarn-error)\.log|package-lock\.json|pnpm-lock\.yaml"
    r"|(uv|poetry|pdm|yarn|bun|Cargo|Gemfile|composer)\.lock)$"
)
# What programs write as they are used. It is put back in the next sandbox, but nobody would miss it.
PROGRAM_STATE = re.compile(
    r"\./(\.[^/]*_history|\.(gitconfig|lesshst|viminfo|wget-hsts|yarnrc|ssh/known_hosts)|workspace/\.git/hooks/.*)"
)


def literal(path: str) -> str:
    """The pattern for `find -path` that matches this one path."""
    return "./" + re.sub(r"([\\*?\[])", r"\\\1", path)


def in_workspace(mounts: Sequence[str], litter: Sequence[str]) -> list[str]:
    """Patterns for `find -path`: ignored files that are not worth saving."""
    anywhere = [f"*/{name.strip('/')}" for name in (*_DEPENDENCIES.split(), *_IN_A_PROJECT, *litter)]
    # A folder that ignores itself from within is listed by its entries.
    return [*anywhere, *(f"{pattern}/*" for pattern in anywhere), *map(literal, mounts)]


def own_state(tool: str, paths: Iterable[str]) -> list[str]:
    """Patterns for a tool's own state in the home. `paths` are more of it, its credentials, and mounts."""
    return [f"./.{tool}", f"./.{tool}[.-]*", f"./.config/{tool}", f"./.local/share/{tool}", *map(literal, paths)]
