import tomllib
from dataclasses import replace

import pytest

from patchlab.gateway.index_settings import find_indexes
from tests.support.user import here

pytestmark = pytest.mark.pure

URL = "https://index.test:8443/all"
FILES = {
    ".config/pip/pip.conf": f"[global]\nindex-url = {URL}\n",
    ".pip/pip.conf": f"[install]\nextra_index_url =\n  {URL}\n",
    ".config/uv/uv.toml": f'[[index]]\nurl = "{URL}"\ndefault = true\n',
    ".npmrc": f"@us:registry={URL}\n//index.test:8443/:_authToken=made-up\n;registry=https://old.test\n",
    ".yarnrc.yml": f"npmRegistryServer: {URL}\n",
    ".config/go/env": f"GOPROXY={URL},direct\n",
    ".cargo/config.toml": f'[source.ours]\nregistry = "sparse+{URL}"\n',
    ".m2/settings.xml": f'<settings xmlns="http://x.test"><mirrors><mirror><url>{URL}</url></mirror></mirrors></settings>',
    ".gemrc": f":sources:\n- {URL}\n",
    ".yarnrc": f'registry "{URL}"\n',
    ".bundle/config": f'---\nBUNDLE_MIRROR__ALL: "{URL}"\n',
}
SERVER = "<servers><server><id>ours</id><username>me</username><password>${env.SECRET}</password></server></servers>"
MIRROR = f"<mirrors><mirror><id>ours</id><url>{URL}</url></mirror></mirrors>"
PROFILE = "<profiles><profile><properties><token>made-up</token></properties></profile></profiles>"
BASIC = "Basic bWU6bWFkZS11cA=="
LOGINS = {
    "address": ({".pip/pip.conf": "[global]\nindex-url = https://me:made%2Dup@index.test:8443/all/simple/"}, BASIC),
    "netrc": (
        {
            ".pip/pip.conf": FILES[".config/pip/pip.conf"],
            ".netrc": "machine index.test login me password made-up\nmachine forge.test login me password other\n",
        },
        BASIC,
    ),
    "uv": ({".config/uv/uv.toml": f'[[index]]\nname = "our-own"\nurl = "{URL}"\n'}, BASIC),
    "npm token": ({".npmrc": f"registry={URL}\n//index.test:8443/all/:_authToken=${{SECRET}}"}, "Bearer made-up"),
    "npm password": (
        {
            ".npmrc": f"@us:registry={URL}\n//index.test:8443/all/:username=me\n"
            "//index.test:8443/all/:_password=bWFkZS11cA=="
        },
        BASIC,
    ),
    "yarn": ({".yarnrc.yml": f"npmScopes: {{us: {{npmRegistryServer: '{URL}', npmAuthIdent: 'me:made-up'}}}}"}, BASIC),
    "go": ({".config/go/env": "GOPROXY=https://me:made-up@index.test:8443/all,direct\n"}, BASIC),
    "cargo": (
        {
            ".cargo/config.toml": f'[registries.ours]\nindex = "sparse+{URL}"\n[source.main]\nreplace-with = "ours"\n',
            ".cargo/credentials.toml": '[registries.ours]\ntoken = "made-up"\n',
        },
        "made-up",
    ),
    "maven": ({".m2/settings.xml": f"<settings>{SERVER}{MIRROR}{PROFILE}</settings>"}, BASIC),
}


def test_no_settings_mean_no_index():
    assert find_indexes(here()).origins == []


@pytest.mark.parametrize("name", FILES)
def test_each_managers_settings_are_read_however_they_are_saved(user, name):
    for text in (FILES[name], "\ufeff" + FILES[name].replace("\n", "\r\n")):
        user.write(name, text)
        assert [str(origin) for origin in find_indexes(here()).origins] == ["index.test:8443"]
    user.write(name, "")
    assert find_indexes(here()).origins == []


@pytest.mark.parametrize("kind", LOGINS)
def test_a_login_is_taken_out_of_the_settings_that_a_sandbox_gets(user, kind):
    files, authorization = LOGINS[kind]
    for name, text in files.items():
        user.write(name, "\ufeff" + text.replace("\n", "\r\n"))
    found = find_indexes(
        here(), {"SECRET": "made-up", "UV_INDEX_OUR_OWN_USERNAME": "me", "UV_INDEX_OUR_OWN_PASSWORD": "made-up"}
    )
    assert [(str(one.origin), one.folder, one.authorization) for one in found.logins] == [
        ("index.test:8443", "/all/", authorization)
    ]
    assert (URL in found.settings, "made" in found.settings, "bWFkZ" in found.settings) == (True, False, False)
    tomllib.loads(found.files.get(".cargo/config.toml", ""))


def test_a_variable_outranks_a_file_and_tells_both_pip_and_uv(user, monkeypatch):
    user.write(".config/uv/uv.toml", 'index-url = "https://file.test/"\n')
    monkeypatch.setenv("UV_DEFAULT_INDEX", "ours=http://me:made,up@localhost:3141/simple")
    assert find_indexes(here()).variables == {
        "UV_DEFAULT_INDEX": "http://localhost:3141/simple",
        "PIP_INDEX_URL": "http://localhost:3141/simple",
        "PIP_TRUSTED_HOST": "localhost:3141",
    }


def test_a_broken_file_is_named_and_not_quoted(user):
    said = []
    user.write(".pip/pip.conf", "index-url = https://me:made-up@index.test\n")
    assert find_indexes(replace(here(), emit=said.append)).origins == []
    assert ["pip.conf cannot be read" in one.message and "made-up" not in one.message for one in said] == [True]
