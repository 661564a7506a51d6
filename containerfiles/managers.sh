#!/bin/sh
# Has an image's package managers each download one small package of their own, while a gateway notes where they go.
# `managers.sh present` lists the managers, and `managers.sh ask NAME...` prints "done NAME" for each that succeeds.

has() { command -v "$1" >/dev/null; }

present() {
    for manager in pip uv npm yarn go cargo gem composer mvn; do
        if has $manager; then echo "has $manager"; fi
    done
}

ask() {
    sh /patchlab-gateway/relay.sh
    for manager; do
        (cd "$(mktemp -d)" && timeout 60 sh -e "$0" "ask_$manager" >&2 && printf '\ndone %s\n' "$manager") &
    done
    wait
}

ask_pip() { pip download --no-deps --no-cache-dir --only-binary=:all: --disable-pip-version-check --retries 0 pip; }

ask_uv() { UV_HTTP_RETRIES=0 uv pip install --no-cache --no-deps --only-binary=:all: --no-python-downloads --target . pip; }

npm_install() { npm install --prefix . --cache cache --ignore-scripts --no-audit --no-update-notifier --fetch-retries 0 "$1"; }

ask_npm() { npm_install abbrev; }

# Yarn has an index of its own, and comes only with a project's dependencies.
ask_yarn() {
    has yarn || npm_install yarn@1
    mkdir project
    cd project || return
    echo '{}' >package.json
    PATH=$PATH:../node_modules/.bin YARN_DISABLE_SELF_UPDATE_CHECK=true yarn add abbrev@1
}

ask_go() { GOMODCACHE=$PWD/cache go mod download golang.org/x/mod@v0.14.0; }

ask_cargo() {
    cargo --version || { rustup set profile minimal && rustup default stable; }
    cargo init --name asking --vcs none
    echo 'cfg-if = "1"' >>Cargo.toml
    CARGO_NET_RETRY=0 cargo fetch
}

ask_gem() { gem fetch bundler; }

ask_composer() { composer require --no-cache --no-interaction --no-plugins --no-scripts composer/semver; }

ask_mvn() {
    cat >pom.xml <<END
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>asking</groupId><artifactId>asking</artifactId><version>1</version>
  <dependencyManagement><dependencies><dependency>
    <groupId>org.apache.maven</groupId><artifactId>maven-parent</artifactId><version>40</version>
    <type>pom</type><scope>import</scope>
  </dependency></dependencies></dependencyManagement>
</project>
END
    mvn --batch-mode -Dmaven.repo.local=cache validate
}

"$@"
