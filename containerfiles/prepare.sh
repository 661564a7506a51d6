#!/bin/sh
# Turns a base image into one that can hold a sandbox. Runs as root, at build.
set -eu

has() { command -v "$1" >/dev/null; }

# system FAMILY USER HOME: add the user's authorities, git, time zones, the user and the workspace.
system() {
    trust_authorities
    if [ "$1" != prebuilt ] && ! { has git && has update-ca-certificates && [ -e /usr/share/zoneinfo/UTC ]; }; then
        packages git ca-certificates tzdata
    fi
    for program in git tar find xargs; do
        has $program || { echo "The image has no $program, which every sandbox needs." >&2; exit 1; }
    done
    id "$2" >/dev/null 2>&1 || add_user "$@"
    home "$2" "$3" "$3/workspace"
}

add_user() {
    if [ "$1" = prebuilt ]; then
        echo "The prebuilt image has no user '$2'." >&2
        exit 1
    fi
    has useradd || has adduser || packages passwd
    if has useradd; then
        useradd --no-log-init --home-dir "$3" --create-home --shell /bin/bash "$2"
    else
        adduser -D -h "$3" "$2"
    fi
}

trust_authorities() {
    [ -s /opt/patchlab/authorities.pem ] || return 0
    mkdir -p /etc/ssl/certs /usr/local/share/ca-certificates
    # The first serves from now on; the second outlives update-ca-certificates, which takes one to a file.
    cat /opt/patchlab/authorities.pem >>/etc/ssl/certs/ca-certificates.crt
    number=0
    while IFS= read -r line; do
        case $line in -----BEGIN*) number=$((number + 1)) ;; esac
        printf '%s\n' "$line" >>"/usr/local/share/ca-certificates/patchlab-$number.crt"
    done </opt/patchlab/authorities.pem
}

apt_cache=/var/lib/apt/patchlab.bin # The parsed lists. patchlab/images/recipe.py has the step that first makes it.

# Apt's other caches would add 90 MB to each layer. Debconf's hook makes them too, only to ask questions early.
apt() {
    echo '#clear DPkg::Pre-Install-Pkgs;' >/opt/patchlab/apt.conf
    DEBIAN_FRONTEND=noninteractive apt-get -c /opt/patchlab/apt.conf -o Acquire::GzipIndexes=true \
        -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=$apt_cache \
        -o Dpkg::Options::=--force-unsafe-io -o Dpkg::Use-Pty=false "$@"
}

# Whether the image has lists of the last day, from the sources that it has now.
has_lists() {
    stamp=/var/lib/apt/lists/partial/patchlab # Whoever deletes the lists deletes this too.
    [ -n "$(find $stamp -mtime -1 2>/dev/null)" ] && [ -z "$(find /etc/apt /var/lib/dpkg/arch -newer $stamp 2>/dev/null)" ]
}

# packages NAME...: install system packages.
packages() {
    if ! has apt-get; then
        apk add --no-cache "$@"
        return
    fi
    # A mirror drops a package when it has a newer one.
    if ! { has_lists && apt install --yes --no-install-recommends "$@"; }; then
        apt update || return
        apt install --yes --no-install-recommends "$@" || return
        rm -rf /var/lib/apt/lists/* $apt_cache
    fi
    rm -f /var/cache/apt/archives/*.deb
}

# node_runtime FOLDER VERSION: Node and npm in FOLDER/bin. Distributions' own are too old for most tools.
# shellcheck disable=SC2086  # $install is several words.
node_runtime() {
    mkdir -p "$1/bin" "$1/lib/node_modules"
    if has apk; then  # The builds of Node that npm serves need glibc.
        has npm || packages nodejs npm
        ln -sf "$(command -v node)" "$(command -v npm)" "$(command -v npx)" "$1/bin/"
        return
    fi
    install="install --cache /tmp/npm --no-audit --no-fund --no-update-notifier --prefix $1" npm=$1/lib/node_modules/npm
    has node || packages nodejs
    # Debian's npm is hundreds of packages, so Corepack fetches one where it can.
    if ! [ -e "$npm" ]; then
        if ! has npm && has corepack && COREPACK_HOME=/tmp/npm/corepack corepack npm@10 --version; then
            program=$(find /tmp/npm/corepack -path '*/bin/npm-cli.js')
            mv "${program%/bin/*}" "$npm"
            chmod -R a+rX "$npm"
        else
            has npm || packages npm
            npm $install --global npm@10
        fi
    fi
    chmod +x "$npm"/bin/np?-cli.js
    ln -sf "$npm/bin/npm-cli.js" "$1/bin/npm"
    ln -sf "$npm/bin/npx-cli.js" "$1/bin/npx"
    # The package `node` only runs npm again, for this one.
    build=node-linux-$(node -p process.arch)
    "$1/bin/npm" $install "$build@$2"
    ln -sf "$1/node_modules/$build/bin/node" "$1/bin/"
    rm -rf /tmp/npm
}

# add_command PROGRAM [RUNNER]: put it on the PATH. patchlab/images/programs.py reads the line that this prints.
add_command() {
    printf '#!/bin/sh\nexec %s "$@"\n' "${2:+$2 }$1" >"/usr/local/bin/.new"
    chmod 755 /usr/local/bin/.new
    mv /usr/local/bin/.new "/usr/local/bin/${1##*/}"
    echo "New command: ${2:+$2 }$1"
}

# npm_tool NAME PACKAGE...: a tool runs on a Node of its own, whichever the project has.
npm_tool() {
    prefix=/opt/patchlab/tools/$1
    shift
    PATH=/opt/patchlab/node/bin:$PATH npm install --global --prefix "$prefix" --cache /tmp/npm --no-audit --no-fund \
        --no-update-notifier "$@"
    for program in "$prefix"/bin/*; do
        runner=
        if head -c 100 "$program" | head -n 1 | grep -q '^#!.*node'; then runner=/opt/patchlab/node/bin/node; fi
        add_command "$program" "$runner"
    done
    rm -rf /tmp/npm
}

# python_from VERSION: print a Python of that version or later that can make an environment.
python_from() {
    for python in python3 /usr/bin/python3 "python$1"; do
        "$python" -c "import ensurepip, sys; assert sys.version_info >= (3, ${1#3.}); print(sys.executable)" 2>/dev/null && return
    done
}

# pip_tool NAME PYTHON PACKAGE...: in an environment of its own. The first package's commands go on the PATH.
pip_tool() {
    prefix=/opt/patchlab/tools/$1 oldest=$2
    shift 2
    python_from "$oldest" || if has apk; then packages python3; else packages python3-venv; fi
    python_from "$oldest" || packages "python$oldest-venv" || true
    python=$(python_from "$oldest") || { echo "The tool needs Python $oldest, and this image offers none." >&2; exit 1; }
    "$python" -m venv "$prefix"
    "$prefix/bin/pip" install --no-cache-dir --disable-pip-version-check "$@"
    "$prefix/bin/python" -c 'import importlib.metadata as m, re, sys
print(*(f.name for f in m.files(re.match(r"[\w.-]+", sys.argv[1])[0]) if f.parent.name == "bin"), sep="\n")' "$1" |
        while read -r program; do [ -z "$program" ] || add_command "$prefix/bin/$program"; done
}

# home USER HOME FOLDER...: make the folders, and give the user all that root has put in the home.
home() {
    user=$1
    shift
    mkdir -p "$@"
    find "$1" ! -user "$user" -exec chown -h "$user:$(id -g "$user")" {} +
}

"$@"
