#!/bin/sh
# Adds a language's toolchain to an image. Runs as root, at build.
set -eu

has() { command -v "$1" >/dev/null; }

# either DEBIAN_PACKAGES ALPINE_PACKAGES
either() {
    # shellcheck disable=SC2046
    sh /opt/patchlab/prepare.sh packages $(if has apk; then echo "$2"; else echo "$1"; fi)
}

# basics [compiler]: what tests and agents take for granted, and slim images lack.
basics() {
    debian='' alpine=''
    { has less && has curl && has ps; } || debian="less curl procps" alpine="less curl procps"
    if [ $# = 1 ] && ! { has cc && has make && has pkg-config; }; then
        debian="$debian build-essential pkg-config" alpine="$alpine build-base pkgconf"
    fi
    [ -z "$debian" ] || either "$debian" "$alpine"
}

for_python() {
    python3 -c 'import ensurepip' 2>/dev/null || either "python3-venv python3-dev" "python3 python3-dev"
    # What the image's pip, apt or `pip install --user` installs must be in view.
    python3 -m venv --system-site-packages "$HOME/.venv"
    if ! has uv; then
        "$HOME/.venv/bin/pip" install --no-cache-dir --disable-pip-version-check --target /opt/patchlab/uv uv
        ln -sf /opt/patchlab/uv/bin/uv /opt/patchlab/uv/bin/uvx /usr/local/bin/
    fi
    # In a later layer, a change of owner would copy each file.
    chown -hR "$(stat -c %u:%g "$HOME")" "$HOME/.venv"
}

# for_node VERSION: with none, the image's own Node will do.
for_node() {
    has python3 || either python3 python3 # node-gyp needs it.
    if has node && has npm; then
        case $(node --version). in v${1:+$1.}*) return ;; esac
    fi
    version=${1:-22}
    # npm does not serve every release.
    sh /opt/patchlab/prepare.sh node_runtime /opt/node "$version" ||
        sh /opt/patchlab/prepare.sh node_runtime /opt/node "${version%%.*}"
}

for_php() {
    has composer || either "php-cli php-curl php-mbstring php-xml composer unzip" "php composer unzip"
}

for_go() { has go || either golang-go go; }

# for_rust VERSION: the distribution's takes rustup's place if that cannot fetch the version.
for_rust() {
    has cargo && return
    if [ -n "$1" ] && either rustup rustup && rustup default "$1"; then return; fi
    either "cargo rustc" "cargo rust"
}

for_ruby() { has bundle || either "ruby ruby-dev ruby-bundler libyaml-dev" "ruby ruby-dev ruby-bundler yaml-dev"; }

for_java() { has javac || either default-jdk-headless openjdk21-jdk; }

for_c() { has c++ || either g++ g++; }

for_make() { has make || either make make; }

# optional PACKAGE...: those that the distribution has.
optional() {
    for package; do either "$package" "$package" || echo "Going on without $package."; done
}

# finish USER HOME
finish() {
    # A login shell would otherwise start from the system's PATH.
    mkdir -p /etc/profile.d
    printf "PATH='%s'\n" "$(printf %s "$PATH" | tr -d "'")" >/etc/profile.d/patchlab.sh
    sh /opt/patchlab/prepare.sh home "$1" "$2"
}

"$@"
