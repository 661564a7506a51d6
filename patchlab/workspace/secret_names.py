"""What a file's path says about whether it holds a secret."""

import re
from collections.abc import Collection


def _names(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"(?:.*/)?(?:{'|'.join(patterns)})", re.IGNORECASE | re.DOTALL)


_SECRET = _names(
    r"\.env~?|\.env(?!(\.[^/]*)?\.(example|sample|template|tmpl|tpl|dist|schema|d\.[cm]?ts)$)\.[^/]*|[._]netrc",
    r"id_(rsa|dsa|ecdsa|ed25519)(_sk)?|[^/]*\.(p12|pfx|ppk)",
)
_STORE = _names(
    r"\.git-credentials|\.pgpass|pgpass\.conf|\.vault[-_](token|pass(word)?(\.txt)?)|\.htpasswd|\.mylogin\.cnf",
    r"master\.key|credentials/[^/]*\.key|\.(aws|gem|cargo)/credentials(\.toml)?|gcloud/(credentials|access_tokens)\.db",
    r"[^/]*\.tfstate(\.\d+)?(\.backup)?|[^/]*\.(jks|keystore|kdbx|keytab)",
)
_SETTINGS = _names(
    r"[^/]*\.env|\.envrc(\.[^/]*)?|\.env[-_][^/]*|\.dev\.vars|\.secrets|[^/]*\.tfvars(\.json)?|\.pypirc",
    r"kubeconfig(\.[^/]*)?|[^/]*\.kubeconfig|\.kube/config|credentials|client_secret[^/]*\.json",
    r"\.?(secrets?|([^/]*[-_.])?credentials)\.(json|ya?ml|toml|ini|txt|csv|properties)",
    r"([^/]*[-_. ])?(passwords?|cookies?)\.(txt|csv)|\.?cookie[-_.]?jar",
)
_TRANSLATION = _names(
    r"(locales?|i18n|l10n|langs?|languages|translations?|messages)/([^/]+/)?[a-z]{2,3}([-_]\w{2,4})?/"
    r"([^/]+/)?[^/]*\.(json|ya?ml|properties)"
)
_LOGIN = _names(
    r"\.npmrc|\.yarnrc(\.yml)?|\.?bunfig\.toml|\.pypirc|pip\.(conf|ini)|auth\.(json|toml)|\.m2/settings\.xml",
    r"nuget\.config|\.docker/config\.json|\.dockercfg|\.terraformrc|\.bundle/config|gh/hosts\.yml",
    r"\.my\.cnf|\.pg_service\.conf|\.s3cfg|\.boto|rclone\.conf|\.databrickscfg|\.sentryclirc",
)
_LOCK = _names(r"[^/]*[-.]lock(\.(json|ya?ml|hcl))?|npm-shrinkwrap\.json|go\.(work\.)?sum|Package\.resolved")
_SOURCE_ENDINGS = """
    py pyi ipynb js jsx cjs mjs ts tsx cts mts map vue svelte go rs rb erb php java kt kts scala groovy gradle cs fs
    swift dart ex exs erl c cc cpp h hpp m mm lua pl pm r jl hs clj zig tf htm html css scss
"""
_SOURCE = frozenset(f".{ending}" for ending in _SOURCE_ENDINGS.split())
_DATA = _names(r"\.?[^/.]+|[^/]*\.(json|ya?ml|toml|ini|cfg|conf|config|properties|xml|txt|csv)")
# Google names the key of a service account after its project, and the first digits of its id.
_SERVICE_ACCOUNT = r"-[0-9a-f]{12}\.json"

_TEST_WORDS = """
    test tests testing testdata conftest spec specs e2e fixture fixtures testfixtures mock mocks fake dummy cassettes
"""
_EXAMPLE_WORDS = "doc docs documentation documents example examples sample samples demo readme changelog"
_TEMPLATE_WORDS = "example sample template tmpl tpl dist default defaults"
_DEVELOPMENT_WORDS = "dev development devcontainer local debug ci"
_HINT_WORDS = """
    credential credentials creds secret secrets token tokens password passwords key keys apikey auth account firebase
"""
_KEY_HINTS = r"env netrc key id_ _rsa _dsa ecdsa ed25519 ssh \.p12 \.pfx \.ppk \.pem \.p8 \.asc credential account"
# Every name above holds one of these.
_OTHER_HINTS = r"""
    cred secret token pass auth firebase \.tf \.jks \.kdbx \.dev\.vars conf rc\b cfg \.cnf \.boto bunfig pip\.ini
    settings\.xml hosts\.yml
"""


def has_secret_name(path: str) -> bool:
    """Such a file is a secret wherever it lies, whatever it holds."""
    return bool(_SECRET.fullmatch(path))


def is_store(path: str) -> bool:
    """A kind of file that exists to hold secrets, often with no label by which to know them."""
    return bool(_STORE.fullmatch(path))


def is_private_settings(path: str) -> bool:
    """A kind of file that people keep out of git because of the secrets among its settings."""
    return bool(_SETTINGS.fullmatch(path)) and not is_template(path) and not is_translation(path)


def may_hold_login(path: str) -> bool:
    """A program's settings, which a project may need. A password in them is never just an illustration."""
    return bool(_LOGIN.fullmatch(path)) and not is_translation(path)


def is_translation(path: str) -> bool:
    return bool(_TRANSLATION.fullmatch(path))


def is_lock_file(path: str) -> bool:
    return bool(_LOCK.fullmatch(path))


def is_source(path: str) -> bool:
    return path[path.rfind(".") :].lower() in _SOURCE


def is_template(path: str) -> bool:
    return _has_word(_name(path), _TEMPLATE_WORDS)


def is_test_or_example(path: str) -> bool:
    # Java keeps its packages in folders, and many begin with com.example.
    return _has_word(path.replace("/com/example/", "/"), _TEST_WORDS + _EXAMPLE_WORDS)


def is_test(path: str) -> bool:
    return _has_word(path, _TEST_WORDS)


def is_fixture(path: str) -> bool:
    return _has_word(path.rpartition("/")[0], "fixture fixtures testfixtures testdata")


def is_for_development(path: str) -> bool:
    return _has_word(path, _DEVELOPMENT_WORDS)


def hinting_at_keys(paths: Collection[str]) -> set[str]:
    return _holding(paths, [*_KEY_HINTS.split(), "adminsdk"])


def hinting_at_credentials(paths: Collection[str]) -> set[str]:
    """The committed files that are worth a scan. To scan all would cost what the repository does."""
    others = [path for path in paths if not is_source(path)]
    return {
        path
        for path in _holding(others, ["env", "key", "account", _SERVICE_ACCOUNT, *_OTHER_HINTS.split()])
        if _hints_at_credentials(path) and not is_test_or_example(path) and not is_template(path)
    }


def _hints_at_credentials(path: str) -> bool:
    if is_store(path) or is_private_settings(path) or may_hold_login(path) or re.search(_SERVICE_ACCOUNT, path):
        return True
    return bool(_DATA.fullmatch(path)) and _has_word(_name(path), _HINT_WORDS)


def _holding(paths: Collection[str], hints: list[str]) -> set[str]:
    """One search of all the names together takes a fraction of the time of one search for each."""
    names = [path[path.rfind("/") + 1 :] for path in paths]
    text = "\0".join(dict.fromkeys(names)).lower()
    hinted = set()
    for hint in hints:
        for match in re.finditer(hint + "[^\0]*", text):
            hinted.add(text[text.rfind("\0", 0, match.start()) + 1 : match.end()])
    return {path for path, name in zip(paths, names, strict=True) if name.lower() in hinted}


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _has_word(text: str, words: str) -> bool:
    return not {word.lower() for word in re.findall(r"e2e|[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)}.isdisjoint(
        words.split()
    )
