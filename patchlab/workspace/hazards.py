"""Files that a host may run without anybody asking it to: at a commit, a push, a `cd` or on opening an editor."""

import re

_HAZARD = re.compile(
    r"(^|/)("
    r"\.github/(workflows|actions)/|\.(gitea|forgejo)/workflows/|\.(circleci|buildkite|woodpecker|ci)/"
    r"|\.(husky|githooks|hooks|patchlab|devcontainer|idea)/|git-?hooks/"
    r"|(\.gitlab-ci|\.travis|\.drone|azure-pipelines|bitbucket-pipelines|\.pre-commit-config|\.?lefthook)\.ya?ml$"
    r"|(Jenkinsfile|\.envrc|\.?mise\.toml|\.patchlab\.json|\.mcp\.json|\.gitmodules|\.lfsconfig)$"
    r"|\.vscode/(tasks|settings|launch)\.json$|\.[^/]+/(hooks/|settings(\.local)?\.json$)"
    r")",
    re.IGNORECASE,
)


def may_run_on_host(path: str) -> bool:
    return bool(_HAZARD.search(path))
