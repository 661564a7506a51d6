"""What `images` shows, and which images `gc` removes."""

import json
import uuid
from dataclasses import replace

from patchlab.images.cache import KIND_LABEL, ensure_image
from patchlab.images.recipe import Recipe
from tests.support.engine import BASE_IMAGE
from tests.support.user import here


def made(kind, base=BASE_IMAGE, **variables):
    """The id of a new image that adds 2 MiB."""
    recipe = Recipe(base, "COPY file /", {"file": uuid.uuid4().bytes * 2**17})
    with replace(here(), environment={**here().environment, **variables}) as context:
        return ensure_image(context, kind, recipe, {KIND_LABEL: kind}, hint="", rebuild=False)


def test_gc_frees_what_was_only_tried_and_keeps_what_is_used_daily_or_is_not_ours(user, project):
    daily = made("toolchain")
    (record,) = user.state.glob("images/*.json")
    yesterday = {name: json.loads(record.read_text())[name] - 86400 for name in ("first", "last")}
    record.write_text(json.dumps(json.loads(record.read_text()) | yesterday))
    tool, named = made("tool"), made("service")
    tried = made("project", tool)
    theirs = made("project", PATCHLAB_HOME=str(user.folder / "elsewhere"))
    user.podman("tag", named, mine := f"localhost/mine:{uuid.uuid4()}")
    ids = {daily, tool, named, tried, theirs}
    shown = {one["id"]: one for one in user.json("images") if one["id"] in ids}
    assert sorted(one["kind"] for one in shown.values()) == ["project", "project", "service", "tool", "toolchain"]
    assert [line.split()[5:7] for line in user.run("images").out.splitlines() if tried[:12] in line] == [["2", "MiB"]]
    with here() as context:
        assert context.engine.images.find(shown[daily]["names"][0])

    def collected(*flags):
        done = user.run("gc", "--json", *flags)
        names = {one["name"] for one in json.loads(done.out)["items"]}
        return {image for image, one in shown.items() if names & {*one["names"]}}, done.err

    lab = user.session(project, "true").id
    assert collected()[0] == set()
    user.run("destroy", lab)
    removed, said = collected()
    assert removed == {tried} and "freed 2 MiB" in said and "2 images that you have used lately, with 4 MiB" in said
    with here() as running:
        running.engine.images.find(shown[daily]["names"][0])
        assert collected("--older-than=0")[0] == {tool}
    assert collected("--older-than=0", "--dry-run")[0] == collected("--older-than=0")[0] == {daily}
    assert {one["id"] for one in user.json("images")} & ids == {named, theirs}
    user.podman("rmi", mine, theirs)
    assert collected() == ({named}, "Removing images has freed 2 MiB.\n")
