"""The schema of a tool manifest."""

import posixpath
import re
from typing import Annotated, Literal

from msgspec import Meta, field

from patchlab.settings.configuration import check_image_name
from patchlab.settings.documents import Settings
from patchlab.settings.hosts import parse_host_pattern
from patchlab.settings.values import check_variable_name
from patchlab.tools.user_setup.schema import UserSetup

Command = Annotated[tuple[str, ...], Meta(min_length=1)]
Word = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$(?!\n)")]
Package = Annotated[str, Meta(pattern=r"^[\w@]")]


def container_path(text: str, home: str) -> str:
    """An absolute path in the sandbox. `~` and `$HOME` expand, and relative paths start at the home."""
    expanded = re.sub(r"^~(?=/|$)|\$HOME\b|\$\{HOME\}", lambda _: home, text)
    if "$" in expanded.removeprefix(home) or expanded.startswith("~") or not expanded.isprintable() or not text:
        raise ValueError(f"'{text}' is not a container path; only ~ and $HOME expand there")
    return "/" + posixpath.normpath(posixpath.join(home, expanded)).lstrip("/")


def _check_relative(name: str, path: str) -> None:
    if not path.isprintable() or any(part in ("", ".", "..") for part in path.rstrip("/").split("/")):
        raise ValueError(f"{name} '{path}' must be a relative path without `..`")


def _groups(pattern: str) -> int | None:
    try:
        return re.compile(pattern).groups
    except (re.error, RecursionError, OverflowError):
        return None


class Dockerfile(Settings, frozen=True):
    npm: tuple[Package, ...] = ()
    pip: tuple[Package, ...] = ()
    python: Annotated[str, Meta(pattern=r"^3\.[0-9]{1,2}$(?!\n)")] = "3.0"  # The oldest that those will run on.
    install: tuple[str, ...] | str = ()
    environment: dict[str, str | int | bool] = field(default_factory=dict)
    standalone: bool = False  # Whether a project's toolchains and install need nothing of the tool.

    def __post_init__(self) -> None:
        for name, value in self.environment.items():
            check_variable_name(name)
            if not str(value).replace("\t", "").isprintable():
                raise ValueError(f"the value of {name} must be one line of text")

    @property
    def commands(self) -> tuple[str, ...]:
        return (self.install,) if isinstance(self.install, str) else self.install

    @property
    def variables(self) -> dict[str, str]:
        return {name: str(v).lower() if isinstance(v, bool) else str(v) for name, v in self.environment.items()}


class FileCopy(Settings, frozen=True):
    host: str
    container: str


class Authentication(Settings, frozen=True):
    method: Literal["none", "environment_variables", "file_copy"] = "none"
    variable_names: tuple[str, ...] = ()
    any_of: bool = False  # One of the variables, or a login, is enough.
    copies: tuple[FileCopy, ...] = ()

    def __post_init__(self) -> None:
        for method, name in (("environment_variables", "variable_names"), ("file_copy", "copies")):
            if self.method == method and not getattr(self, name):
                raise ValueError(f"the method {method} needs `{name}`")
            if self.method != method and getattr(self, name):
                raise ValueError(f"`{name}` belongs to the method {method}, not {self.method}")
        for name in self.variable_names:
            check_variable_name(name)


class Key(Settings, frozen=True):
    """Where the gateway may send a key that the sandbox has only a placeholder for."""

    variable: str
    headers: Annotated[tuple[Word, ...], Meta(min_length=1)]
    hosts: tuple[str, ...] = ()
    url_variables: tuple[str, ...] = ()  # The first that is set names the server, in place of `hosts`.
    query: Word | None = None  # A parameter of the address that the tool may put the key in instead.
    placeholder: Word | None = None

    def __post_init__(self) -> None:
        for name in (self.variable, *self.url_variables):
            check_variable_name(name)
        if not (self.hosts or self.url_variables):
            raise ValueError(f"the key {self.variable} needs `hosts` or `url_variables`")
        if any(parse_host_pattern(host).startswith("*") for host in self.hosts):
            raise ValueError(f"the hosts of the key {self.variable} cannot have wildcards")

    @property
    def placeholder_value(self) -> str:
        return self.placeholder or f"patchlab-placeholder-for-{self.variable}"


class FirstRunFile(Settings, frozen=True):
    path: str
    content: str


class Briefing(Settings, frozen=True):
    """How a lab's tool is given the note on where it is. None of it is in the image."""

    files: tuple[FirstRunFile, ...] = ()
    arguments: tuple[str, ...] = ()


class Titles(Settings, frozen=True):
    """Regular expressions for the terminal's title."""

    waiting: str | None = None
    working: str | None = None
    idle: str | None = None

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            if (pattern := getattr(self, name)) is not None and _groups(pattern) is None:
                raise ValueError(f"the title for {name} must be a regular expression")
        if self.working is not None and self.idle is None:
            raise ValueError("a title for working needs one for idle")


class Faults(Settings, frozen=True):
    """Regular expressions for the lines in which the tool blames its provider."""

    auth: str | None = None
    rate_limit: str | None = None
    outage: str | None = None

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            if (pattern := getattr(self, name)) is not None and (_groups(pattern) is None or re.search(pattern, "")):
                raise ValueError(f"the fault {name} must be a regular expression that matches no empty line")


class Activity(Settings, frozen=True):
    """How an interactive tool says what it is doing. None of it is in the image."""

    files: tuple[FirstRunFile, ...] = ()  # Hooks that run /patchlab/activity.
    titles: Titles = field(default_factory=Titles)
    # For a conversation that is read from its log. They keep the tool off the alternate screen, which has no history.
    scrollback_variables: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in self.scrollback_variables:
            check_variable_name(name)


class SendKeys(Settings, frozen=True):
    submit: Annotated[str, Meta(min_length=1)] = "\r"
    dismiss: str = ""  # Closes a question, so that the tool takes a message.


class Login(Settings, frozen=True):
    command: Command
    files: Command  # Where the tool keeps its tokens.
    hosts: tuple[str, ...] = ()  # Allowed only once the user has logged in.


class Validation(Settings, frozen=True):
    command: Command


class ExtractableArtifact(Settings, frozen=True):
    name: str
    container_path: str
    type: Literal["file", "directory"]
    archive_subpath: str
    required_for_resume: bool = False

    def __post_init__(self) -> None:
        _check_relative("archive_subpath", self.archive_subpath)


class Manifest(Settings, frozen=True, kw_only=True):
    name: str
    display_name: str
    base_image: str
    image_user: str
    image_home: str | None = None
    base_family: Literal["debian", "alpine", "prebuilt"] = "debian"
    package_manager: Literal["apt", "apk"] | None = None
    configuration_directory_name: str | None = None
    dockerfile: Dockerfile = field(default_factory=Dockerfile)
    authentication: Authentication = field(default_factory=Authentication)
    launch_command: Command
    prompt_command: Command | None = None
    continue_command: Command | None = None
    continue_prompt_command: Command | None = None
    passed_variables: tuple[str, ...] = ()
    hosts: tuple[str, ...] | None = None  # An empty list says that it needs none.
    keys: tuple[Key, ...] = ()
    login: Login | None = None
    first_run_files: tuple[FirstRunFile, ...] = ()
    personal_files: tuple[FileCopy, ...] = ()
    user_setup: UserSetup = field(default_factory=UserSetup)
    briefing: Briefing = field(default_factory=Briefing)
    activity: Activity | None = None
    send_keys: SendKeys = field(default_factory=SendKeys)
    work_paths: tuple[str, ...] = ()  # Where in its own state folder it writes the user's work, such as plans.
    litter: tuple[str, ...] = ()
    cost_pattern: str | None = None  # Its last match in the tool's output has the dollars spent as its one group.
    tokens_pattern: str | None = None  # Likewise, and its groups add up to the tokens used.
    faults: Faults = field(default_factory=Faults)
    validation: Validation | None = None
    extractable_artifacts: tuple[ExtractableArtifact, ...] = ()
    overrides_builtin: bool = False

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,62}", self.name):
            raise ValueError(f"name '{self.name}' must be lower-case letters, digits and hyphens")
        if not re.fullmatch(r"[a-z_][a-z0-9_-]{0,31}", self.image_user):
            raise ValueError(f"image_user '{self.image_user}' is not a user name")
        if not re.fullmatch(r"(/[\w-][\w.-]*|/\.[\w-][\w.-]*)+", self.home, re.ASCII):
            raise ValueError(f"image_home '{self.home}' must be an absolute path of letters, digits and ._-")
        check_image_name(self.base_image)
        _check_relative("configuration_directory_name", self.configuration_directory)
        for name in ("prompt_command", "continue_prompt_command"):
            if (command := getattr(self, name)) and not any("{prompt}" in argument for argument in command):
                raise ValueError(f"{name} has no {{prompt}} in it")
        for name in self.passed_variables:
            check_variable_name(name)
        for host in (*(self.hosts or ()), *(self.login.hosts if self.login else ())):
            parse_host_pattern(host)
        if len({key.variable for key in self.keys}) < len(self.keys):
            raise ValueError("two keys have the same variable")
        if not all(pattern.isprintable() for pattern in self.litter):
            raise ValueError("each pattern of litter must be one line of text")
        if self.cost_pattern is not None and _groups(self.cost_pattern) != 1:
            raise ValueError("cost_pattern must be a regular expression with one group, around the number")
        if self.tokens_pattern is not None and not _groups(self.tokens_pattern):
            raise ValueError("tokens_pattern must be a regular expression with a group around each number")
        for path in (
            *(copy.container for copy in self.host_files),
            *(artifact.container_path for artifact in self.extractable_artifacts),
            *(file.path for file in self.first_run_files),
            *self.work_paths,
            *(self.login.files if self.login else ()),
        ):
            container_path(path, self.home)
        for file in self.briefing.files:
            if f"{container_path(file.path, self.home)}/".startswith(f"{self.home}/workspace/"):
                raise ValueError(f"the briefing's file '{file.path}' must be outside the workspace")
        for file in self.activity_files:
            if f"{container_path(file.path, self.home)}/".startswith(f"{self.home}/workspace/"):
                raise ValueError(f"the activity's file '{file.path}' must be outside the workspace")
        subpaths = [artifact.archive_subpath.rstrip("/") for artifact in self.extractable_artifacts]
        if len(set(subpaths)) < len(subpaths):
            raise ValueError("two extractable_artifacts have the same archive_subpath")

    @property
    def host_files(self) -> tuple[FileCopy, ...]:
        return self.authentication.copies + self.personal_files

    @property
    def activity_files(self) -> tuple[FirstRunFile, ...]:
        return self.activity.files if self.activity else ()

    @property
    def login_files(self) -> list[str]:
        return [container_path(path, self.home) for path in self.login.files] if self.login else []

    @property
    def home(self) -> str:
        default = "/root" if self.image_user == "root" else f"/home/{self.image_user}"
        return (self.image_home or default).rstrip("/")

    @property
    def configuration_directory(self) -> str:
        return self.configuration_directory_name or f".{self.name}"
