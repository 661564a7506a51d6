"""The note that tells a tool where it is."""

import json
import tomllib

import jinja2
from ruamel.yaml import YAML

from tests.tools.test_bundled import TRIALS, bundled

ODD = 'a`b "{{ 1 }}" {briefing} \\ @é😀'


def test_a_tool_is_told_where_it_is_in_each_session(user, project):
    files = [file for name in TRIALS for file in bundled(name)["briefing"]["files"]]
    files += [{"path": "~/notes/where.md", "content": "{briefing}"}, {"path": "~/mine.md", "content": "{briefing}"}]
    user.write("mine.md", "My own.\n")
    fields = {
        "briefing": {"files": files, "arguments": ["--note={briefing_file}"]},
        "personal_files": [{"host": "~/mine.md", "container": "~/mine.md"}],
        "hosts": [],
    }
    user.write(".config/patchlab/tools/shell.yaml", json.dumps(bundled("shell") | fields, ensure_ascii=False))
    script = """echo "given $*"; cat ~/mine.md; cmp ~/notes/where.md ~/context/README.md
        git config core.hooksPath || echo no hooks; echo edited >>~/notes/where.md"""
    done = user.session(project, script, f"--mount={ODD}", "--", "own")
    assert "given --note=/patchlab/briefing.md own\nMy own.\nno hooks\n" in done.err
    assert done.report["leftovers"] == []
    assert user.run("patch", done.id).out == ""

    def read(path):
        return user.shell(done.id, f"cat {path}")

    note = read("~/context/README.md")
    assert '- `~/workspace/a\\u0060b "{{ 1 }}" {briefing} \\ @é😀` is the repository `project`.\n' in note
    assert "There is no network." in note
    assert tomllib.loads(read("/etc/codex/config.toml")) == {"developer_instructions": note}
    template = YAML(typ="safe").load(read("/patchlab/briefing.yaml"))["agent"]["system_template"]
    assert jinja2.Template(template).render().endswith(note)

    user.write("README.md", "The user's.\n")
    user.run("stop", done.id)
    flags = ["--allow-host=*.wild.test", "--host-port=8123", "--context", user.home / "README.md"]
    said = user.resume(done.id, 'echo "given $*"; cat ~/context/README.md ~/notes/where.md', *flags).err
    assert "given --note=/patchlab/briefing.md own\nThe user's.\n# Where you are\n" in said
    for part in ("allows only `*.wild.test`", "--allow-host", "`host.patchlab.internal:8123`", "put `README.md` there"):
        assert part in said
