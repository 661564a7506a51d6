"""Ruby, with Bundler."""

import re

from patchlab.detection.finding import Finding
from patchlab.detection.folder import Folder


def detect(folder: Folder) -> Finding | None:
    if not folder.has("Gemfile"):
        return None
    names = re.findall(r"""^\s*gem\s*\(?\s*["']([\w.-]+)""", folder.text("Gemfile"), re.MULTILINE)
    names += re.findall(r"""_dependency\s*\(?\s*["']([\w.-]+)""", "".join(map(folder.text, folder.files("*.gemspec"))))
    rake = "bundle exec rake test" if folder.has("Rakefile") else None
    rspec = folder.has(".rspec") or (folder.has("spec") and not any(name.startswith("minitest") for name in names))
    return Finding(
        "Bundler",
        ["bundle install"],
        ["Gemfile", "Gemfile.lock", *folder.files("*.gemspec")],
        "bundle exec rspec" if rspec else rake,
        names,
    )
