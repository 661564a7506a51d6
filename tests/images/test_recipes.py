"""A project's own recipe: devcontainer.json, or a Containerfile."""

import json
import re
import ssl

import pytest

from patchlab.errors import PatchlabError
from patchlab.images.failures import failure_cause
from patchlab.planning.recipe_choice import mount_points
from patchlab.settings.own_recipe import load_own_recipe
from patchlab.settings.substitution import Substitution
from tests.support.engine import BASE_IMAGE
from tests.support.registry import Registry, archive_of, feature_files

FILE = ".devcontainer/devcontainer.json"
TRUSTED = "--allow-untrusted-manifests"
SYSTEM = ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt"


def test_a_devcontainer_is_used_after_trust_with_its_variables_and_only_those_of_the_users_that_are_named(user):
    devcontainer = """\ufeff{ // A comment\r
        "build": {"dockerfile": "Dockerfile", "context": "..", "args": {"WORD": "${localEnv:NOTHING:built}"}},
        "containerEnv": {"HERE": "${containerWorkspaceFolder}", "KEY": "${localEnv:KEY}", "NUMBER": 3,
                         "TOKEN": "${localEnv:MY_TOKEN}", "MODE": "${localEnv:MODE:dev}"},
        "remoteEnv": {"PATH": "${containerEnv:PATH}:/home/dev/bin",
                      "BOTH": "${containerEnv:NUMBER}${containerEnv:NO:!}"},
        "postCreateCommand": {
            "one": "cat /workspaces/${localWorkspaceFolderBasename}/a.txt > ~/made; echo $TOKEN >> ~/made",
            "two": ["touch", "/home/dev/${containerWorkspaceFolderBasename}"]},
        "initializeCommand": "touch on-the-host", "runArgs": ["--privileged"], "mounts": [],
    }"""
    dockerfile = """FROM team/base:1
        ARG WORD
        COPY . /context
        RUN echo $WORD > /word && useradd -m -G sudo dev && mkdir /home/dev/bin && ln -s /bin/id /home/dev/bin/who-am-i
        LABEL devcontainer.metadata='[{"remoteUser": "dev", "onCreateCommand": "touch ~/first"}]'
    """
    project = user.repository(files={FILE: devcontainer, ".devcontainer/Dockerfile": dockerfile})
    project.write({"a.txt": "a\n", ".env": "hush"})
    user.configure(f"base_image_overrides: {{'team/base:1': {BASE_IMAGE}}}\n")
    assert "builds: RUN echo $WORD > /word" in user.session(project, "! test -e /word && ! test -e ~/made").err
    assert user.error("create", project, "--tool=shell", "--strict-trust")["code"] == "untrusted"
    assert "is not trusted yet" in user.run("init", project).err
    (project / ".patchlab.json").unlink()
    user.run("trust", project, "--yes")
    script = "cat /word ~/made ~/first /home/dev/workspace; echo $HERE ${KEY-no} $MODE $BOTH $TOKEN; ls -Am /context"
    mine = {"KEY": "k", "MODE": "mine", "MY_TOKEN": "made-up-0123456789"}
    done = user.session(project, f"{script}; who-am-i -Gn", "-e", "MY_TOKEN", environment=mine)
    assert "built\na\nwithheld\n/home/patchlab/workspace no dev 3! made-up-0123456789\n" in done.err
    assert "\n.devcontainer, a.txt\npatchlab dev\n" in done.err
    assert "left out: initializeCommand, runArgs\n" in done.err
    assert "only if you pass it with -e: KEY, MODE\n" in done.err
    assert "made-up" not in user.podman("image", "inspect", user.json("inspect", done.id)["image"])
    project.write({"b.txt": "which no command names\n"})
    again = user.resume(done.id, "echo $TOKEN")
    assert ("Building" in again.err, "Installing" in again.err, "made-up-0123456789" in again.err) == (
        False,
        False,
        True,
    )


@pytest.mark.thorough
def test_features_come_from_a_registry_a_url_and_a_folder_in_their_order(user):
    registry = Registry(user.folder)
    user.configure(f"ca_certificates: [{registry.certificate}]\n")
    needed = registry.publish("needed", "echo needed $_REMOTE_USER >> /order")
    main = registry.publish(
        "main",
        'echo "main $WORD $_ND_WORD $VERSION" >> /order; mkdir /opt/main; ln -s /bin/cat /opt/main/show',
        options={"word": {"default": "usual"}, "2nd-word": {"default": True}},
        dependsOn={needed: {}},
        containerEnv={"PATH": "/opt/main:${PATH}"},
        postCreateCommand="echo its own >> ~/ran",
    )
    registry.files["/plain.tgz"] = archive_of(feature_files("echo plain >> /order", installsAfter=[main]), "w:gz")
    broken, changed = registry.publish("broken", "echo 'error: no luck'; exit 1"), registry.publish("changed", "id")
    registry.files[[*registry.files][-1]] += b"more"
    features = {"./own": {}, f"https://{registry.host}/plain.tgz": True, main: "$(1)", broken: {}, changed: {}}
    files = {f".devcontainer/own/{name}": text for name, text in feature_files("echo own >> /order").items()}
    settings = {
        "features": features,
        "overrideFeatureInstallOrder": [needed, main],
        "postCreateCommand": "echo mine >> ~/ran",
    }
    project = user.repository(files=files | {FILE: json.dumps(settings)})
    assert f"installs the feature, as root: {main}" in user.session(project, "! test -e /order").err
    assert registry.seen == []
    done = user.session(project, "show /order ~/ran", TRUSTED)
    assert "needed root\nmain usual true $(1)\nown\nplain\nits own\nmine\n" in done.err
    assert re.search(f"{broken} is left out, as building the image failed .*: error: no luck", done.err)
    assert f"{changed} is left out, as what came does not match its digest" in done.err
    registry.close()
    again = user.resume(done.id, "show /order", TRUSTED)
    assert ("own\nplain\n" in again.err, "Building" in again.err) == (True, False)


@pytest.mark.thorough
def test_a_named_configuration_takes_its_image_and_variables_from_its_compose_service(user):
    compose = """
        services:
          app:
            build: {context: ../.., dockerfile: .devcontainer/Dockerfile, args: {WORD: '${WORD:-composed}'}}
            volumes: ['../../..:/code']
            environment: {MODE: '${MODE:-dev}'}
    """
    settings = {"dockerComposeFile": ["compose.yml"], "service": "app", "postCreateCommand": "pwd > ~/place"}
    project = user.repository(
        files={
            ".devcontainer/gpu/devcontainer.json": '{"postCreateCommand": "touch ~/gpu"}',
            ".devcontainer/cpu/devcontainer.json": json.dumps(settings | {"workspaceFolder": "/code/project/api"}),
            ".devcontainer/cpu/compose.yml": compose,
            ".devcontainer/Dockerfile": f"FROM {BASE_IMAGE}\nARG WORD\nRUN echo $WORD > /word\n",
            "api/a.txt": "a\n",
        }
    )
    script = "cat /word ~/place /code/project/api/a.txt; echo $MODE"
    done = user.session(project, script, TRUSTED, "--from=main", "-e", "MODE=given")
    assert "composed\n/home/patchlab/workspace/api\na\ngiven\n" in done.err
    assert "chooses another configuration: gpu" in done.err
    project.write({".devcontainer/cpu/compose.yml": "services: {app: {image: 'localhost/debian:${TAG}'}}"})
    project.write({".devcontainer/cpu/.env": "TAG=trixie-slim\n", "api/a.txt": "a\n"})
    assert "The service app has no value for TAG." in user.session(project, "true", TRUSTED, "--no-install").err
    allowed = user.session(project, "true", TRUSTED, "--no-install", "--allow-secret=.devcontainer/cpu/.env")
    assert "image is not used" not in allowed.err
    project.write({".patchlab.json": '{"devcontainer": "gpu"}'})
    user.session(project, "test -e ~/gpu && ! test -e /word", TRUSTED)


@pytest.mark.xdist_group("projects")
def test_detection_takes_over_from_a_recipe_that_fails_and_the_failure_is_not_repeated(user):
    user.configure(f"ca_certificates: [{SYSTEM}]\n")
    files = {
        FILE: json.dumps(
            {
                "build": {"dockerfile": "Dockerfile"},
                "containerEnv": {"VIRTUAL_ENV": "/opt/theirs", "MODE": "dev"},
                "onCreateCommand": "sh set-up.sh",
            }
        ),
        ".devcontainer/Dockerfile": f"FROM {BASE_IMAGE}\nRUN echo 'E: Unable to locate package gone'; exit 1\n",
        "set-up.sh": "touch ~/half; cat requirements/dev.txt",
        "requirements.txt": "six\n",
    }
    project, check = user.repository(files=files), "python -c 'import six' && ! test -e ~/half && test $MODE = dev"
    done = user.session(project, check, TRUSTED)
    assert ": E: Unable to locate package gone. The project's needs are detected instead." in done.err
    assert "own set-up failed (cat: requirements/dev.txt: No such file or directory). What it needs is" in done.err
    for again in (user.resume(done.id, check, TRUSTED), user.session(project, check, TRUSTED)):
        assert ("Building image" in again.err, "Installing" in again.err) == (
            False,
            False,
        )
        assert "own set-up failed earlier (cat: " in again.err
    project.write({"set-up.sh": "touch ~/whole"})
    user.resume(done.id, "test -e ~/whole", TRUSTED)


@pytest.mark.thorough
@pytest.mark.xdist_group("projects")
def test_a_feature_that_cannot_be_fetched_is_met_by_our_own_toolchain(user):
    user.configure(f"ca_certificates: [{SYSTEM}]\n")
    registry = Registry(user.folder)
    registry.close()
    settings = {"features": {f"{registry.host}/devcontainers/features/node:1": {"version": "lts"}}}
    settings["postCreateCommand"] = "npm install --prefix ~/own is-number@7"
    done = user.session(
        user.repository(files={FILE: json.dumps(settings)}), "cd ~/own; node -r is-number -e 1", TRUSTED
    )
    assert "Patchlab's own node takes the place of the feature" in done.err


@pytest.mark.thorough
def test_a_recipe_keeps_the_languages_that_it_sets_up_and_detection_adds_the_rest(user):
    user.configure(f"ca_certificates: [{SYSTEM}]\n")
    containerfile = f"FROM {BASE_IMAGE}\nRUN ln -s /bin/true /bin/go && go mod download\n"
    files = {"Containerfile": containerfile, "go.mod": "module x\n", "Makefile": "test:\n\techo passed\n"}
    files[".patchlab.json"] = '{"requirements": {"system_packages": ["make"]}}'
    done = user.session(user.repository(files=files), "make test && ! command -v cc", TRUSTED)
    assert "The recipe sets up go." in done.err


@pytest.mark.pure
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"image": ', "line 1"),
        ("[]", "Expected `object`"),
        ('{"containerEnv": {"A B": ""}}', "'A B' is not the name"),
        ('{"image": "a\\u0000"}', "NUL"),
        ('{"build": {"dockerfile": "../../outside"}}', "leads outside"),
        ('{"dockerComposeFile": "gone.yml", "service": "app"}', "gone.yml: it cannot be read"),
        ('{"dockerComposeFile": "compose.yml", "service": "web"}', "'web': there is none"),
        ('{"dockerComposeFile": "compose.yml"}', "names no service"),
        ("[" * 5000, "nested too deeply"),
    ],
    ids=range(9),
)
def test_a_bad_devcontainer_is_refused_with_its_cause(user, text, cause):
    project = user.repository(files={FILE: text, ".devcontainer/compose.yml": "services: {app: {image: a}}"})
    with pytest.raises(PatchlabError, match=cause):
        load_own_recipe(project.path)


@pytest.mark.pure
@pytest.mark.parametrize(
    ("settings", "links", "folder"),
    [
        ({}, ["/workspaces/shop", "/workspaces/workspace"], ""),
        ({"workspaceFolder": "/workspaces/shop/api"}, ["/workspaces/shop", "/workspaces/workspace"], "api"),
        ({"workspaceMount": "source=x,target=/app,type=bind", "workspaceFolder": "/app/"}, ["/app"], ""),
        *(({"workspaceMount": f"target={path}"}, [], "") for path in ("/", "/usr", "/etc/x", "/home/me", "/a/..", "x")),
    ],
)
def test_the_project_is_linked_where_its_authors_mount_it_but_never_over_the_system(user, settings, links, folder):
    recipe = load_own_recipe(user.repository(files={FILE: json.dumps(settings)}).path)
    assert mount_points(recipe, Substitution("/home/me/workspace", "shop")) == (links, folder)


@pytest.mark.pure
@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (
            "npm error code EUSAGE\nnpm error A complete log of this run is in x\nnpm warn deprecated error-ex\n"
            "npm error code E404\nnpm error 404\nnpm error 404 No such package\nnpm error A complete log of this run\n",
            "npm error code E404 npm error 404 No such package",
        ),
        (
            "Resolved 3\n  \xd7 No solution found:\n  Because a needs b\n\n hint: try again\n",
            "\xd7 No solution found: Because a needs b",
        ),
        (
            "error: Failed to build\nTraceback\n File a\n File b\nKeyError: 'x'\nbye",
            "error: Failed to build Traceback File a KeyError: 'x'",
        ),
        ("one\n\x1b[31mtwo\x1b[0m\n", "two"),
        ("", "it printed nothing"),
    ],
)
def test_the_cause_of_a_failure_is_not_its_last_line(log, cause):
    assert failure_cause(log) == cause


def test_a_recipe_cannot_rename_a_tools_key_into_a_sandbox_or_a_verification(user):
    user.add_tool("keyed", "keys: [{variable: KEY, headers: [x-key], hosts: [model.test]}]\n")
    settings = {"containerEnv": {"OTHER": "<${localEnv:KEY}>"}, "workspaceMount": "target=/"}
    project, key = user.repository(files={FILE: json.dumps(settings)}), "made-up-0123456789"
    check = f'test -n "$OTHER" && test "$OTHER" != "<{key}>"'
    flags, mine = [TRUSTED, "--network=allowlist", "-e", "KEY"], {"KEY": key}
    lab = user.session(project, f"{check} && touch fixed", *flags, tool="keyed", environment=mine).id
    report = user.verify(lab, TRUSTED, "--reruns=0", f"--test={check} && test -e fixed", environment=mine)
    assert report["verdict"] == "verified"
