import pytest

from patchlab.gateway.indexes import find_indexes

URL = "https://index.test:8443/all"
FILES = {
    ".config/pip/pip.conf": f"[global]\nindex-url = {URL}\n",
    ".pip/pip.conf": f"[install]\nextra_index_url =\n  {URL}\n",
    ".config/uv/uv.toml": f'[[index]]\nurl = "{URL}"\ndefault = true\n',
    ".npmrc": f"@us:registry={URL}\n//index.test/:_authToken=made-up\n;registry=https://old.test\n",
    ".yarnrc.yml": f"npmRegistryServer: {URL}\n",
    ".config/go/env": f"GOPROXY={URL},direct\n",
    ".cargo/config.toml": f'[source.ours]\nregistry = "sparse+{URL}"\n',
    ".m2/settings.xml": f'<settings xmlns="http://x.test"><mirrors><mirror><url>{URL}</url></mirror></mirrors></settings>',
    ".gemrc": f":sources:\n- {URL}\n",
}


def test_no_settings_mean_no_index():
    assert find_indexes().origins == []


@pytest.mark.parametrize("name", FILES)
def test_each_managers_settings_are_read_however_they_are_saved(user, name):
    for text in (FILES[name], "\ufeff" + FILES[name].replace("\n", "\r\n")):
        user.write(name, text)
        assert [str(origin) for origin in find_indexes().origins] == ["index.test:8443"]
    user.write(name, "")
    assert find_indexes().origins == []


def test_a_variable_outranks_a_file_and_loses_its_login(user, monkeypatch):
    user.write(".npmrc", "registry=https://file.test/\n")
    monkeypatch.setenv("npm_config_registry", "https://me:made-up@variable.test/npm/")
    assert find_indexes().variables == {"NPM_CONFIG_REGISTRY": "https://variable.test/npm/"}


def test_a_broken_file_is_named_and_not_quoted(user, caplog):
    user.write(".pip/pip.conf", "index-url = https://me:made-up@index.test\n")
    assert find_indexes().origins == []
    assert "pip.conf cannot be read" in caplog.text
    assert "made-up" not in caplog.text
