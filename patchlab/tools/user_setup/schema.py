"""The `user_setup` field of a tool manifest. A key is written as `a.b.c`, and each part may have wildcards."""

from typing import Annotated, Literal

from msgspec import Meta, field

from patchlab.settings.documents import Settings

# The same below the user's home and the sandbox's.
HomePath = Annotated[str, Meta(pattern=r"^~(?!/workspace(/|$))(/(?!\.\.?(/|$))[\w.*-]+)+$(?!\n)")]
FixedHomePath = Annotated[str, Meta(pattern=r"^~(/(?!\.\.?(/|$))[\w.-]+)+$(?!\n)")]
VariablePath = Annotated[str, Meta(pattern=r"^\$[A-Za-z_]\w*(/(?!\.\.?(/|$))[\w.-]+)*$(?!\n)")]
Reference = Literal["${NAME}", "$NAME", "{env:NAME}"]


class SettingsFile(Settings, frozen=True):
    path: HomePath
    also: tuple[HomePath, ...] = ()  # Files of the host's that are merged over it.
    projects: str | None = None  # A table whose keys are folders. Only the sources' entries come.
    only: tuple[str, ...] = ()
    without: tuple[str, ...] = ()  # What would keep the tool from working in a sandbox, or send its key elsewhere.
    dependent: dict[str, tuple[str, ...]] = field(default_factory=dict)  # If the first is set, these stay out too.
    entries: tuple[str, ...] = ()  # Such as hooks: each comes whole or not at all.
    servers: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()  # What the tool adds to its own environment.
    resumed: bool = True  # Whether changes in a sandbox are carried to the next. Not so for a list of its files.

    def __post_init__(self) -> None:
        if not self.path.endswith((".json", ".jsonc", ".toml")):
            raise ValueError(f"the settings file '{self.path}' must end in .json, .jsonc or .toml")


class ServerFields(Settings, frozen=True):
    """What the tool calls the fields of an MCP server."""

    urls: tuple[str, ...] = ("url",)
    headers: str = "headers"
    header_variables: str | None = None  # A table from a header to the variable that has its value.
    bearer_variable: str | None = None
    passed_variables: str | None = None  # A list of the variables that a local server gets.
    logins: tuple[str, ...] = ()  # Ways to log in that the gateway cannot broker.


class UserSetup(Settings, frozen=True):
    moved_to: dict[FixedHomePath, VariablePath] = field(default_factory=dict)  # On a host that sets the variable.
    settings: tuple[SettingsFile, ...] = ()
    scripts: tuple[HomePath, ...] = ()  # What the user wrote.
    plugins: tuple[HomePath, ...] = ()  # What others wrote.
    unsupported: tuple[HomePath, ...] = ()  # They are only named.
    server_fields: ServerFields = ServerFields()
    references: tuple[Reference, ...] = ()  # How the settings name a variable.
    file_reference: str | None = None  # Text in a value that makes the tool read a file.
