"""PHP, with Composer."""

import re
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from patchlab.detection.finding import Finding
from patchlab.detection.folder import Folder

# Debian builds these into PHP itself, and ships some others several to a package.
_BUILT_IN = """
    calendar ctype date exif ffi fileinfo filter ftp gettext hash iconv json libxml opcache openssl pcntl pcre pdo phar
    posix random readline reflection session shmop sockets sodium spl standard sysvmsg sysvsem sysvshm tokenizer zlib
    zend-opcache
"""
_PACKAGED_AS = {
    **dict.fromkeys(("dom", "simplexml", "xmlreader", "xmlwriter", "xsl"), "xml"),
    **dict.fromkeys(("mysqli", "mysqlnd", "pdo_mysql"), "mysql"),
    "pdo_pgsql": "pgsql",
    "pdo_sqlite": "sqlite3",
    "pdo_odbc": "odbc",
}

Names = dict[str, Any] | list[str]  # PHP writes an empty object as [].


class _Composer(Struct, rename="kebab"):
    require: Names = {}
    require_dev: Names = {}
    suggest: Names = {}
    scripts: Names = {}


def detect(folder: Folder) -> Finding | None:
    if not folder.has("composer.json"):
        return None
    file = folder.parse("composer.json", _Composer)
    names = {name.lower() for name in (*file.require, *file.require_dev)}
    phpunit = "vendor/bin/phpunit" if "phpunit/phpunit" in names or folder.files("phpunit.xml*") else None
    return Finding(
        "Composer",
        ["composer install --no-interaction --no-progress"],
        ["composer.json", "composer.lock"],
        "composer test" if "test" in file.scripts else phpunit,
        names,
        packages=_extension_packages(names),
        suggested=_extension_packages(file.suggest),
        ignored=["/vendor/", "/.phpunit.result.cache"],
    )


def _extension_packages(names: Iterable[str]) -> list[str]:
    extensions = {match[1] for name in names if (match := re.fullmatch(r"ext-([a-z0-9_-]+)", name.lower()))}
    return sorted({f"php-{_PACKAGED_AS.get(one, one).replace('_', '-')}" for one in extensions - {*_BUILT_IN.split()}})
