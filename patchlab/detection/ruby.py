"""Ruby, with Bundler."""

import re

from patchlab.detection.finding import Finding
from patchlab.detection.folder import Folder


def detect(folder: Folder) -> Finding | None:
    if not folder.has("Gemfile"):
        return None
    names = re.findall(r"""^\s*gem\s*\(?\s*["']([\w.-]+)""", folder.text("Gemfile"), re.MULTILINE)
    rake = "bundle exec rake test" if folder.has("Rakefile") else None
    return Finding(
        "Bundler",
        ["bundle install"],
        ["Gemfile", "Gemfile.lock", *folder.files("*.gemspec")],
        "bundle exec rspec" if folder.has(".rspec", "spec") else rake,
        names,
    )
