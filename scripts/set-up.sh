# shellcheck shell=bash
# Sourced by the other scripts. It leaves Podman and git installed, Patchlab in .venv, and a Debian base in .cache.

project=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

# need PROGRAM:PACKAGE...: install the packages of the programs that are missing.
need() {
    local pair missing=()
    for pair; do
        PATH=$PATH:/usr/sbin command -v "${pair%%:*}" >/dev/null || missing+=("${pair#*:}")
    done
    [ ${#missing[@]} = 0 ] || install_packages "${missing[@]}"
}

install_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "Please install these (by their Debian names), and run this again: $*" >&2
        exit 1
    fi
    if [ -t 0 ]; then
        read -r -p "Install $* with apt-get? [Y/n] " reply
        case $reply in "" | [yY]*) ;; *) exit 1 ;; esac
    fi
    echo "Installing $*" >&2
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes "$@" >/dev/null
}

# install_patchlab [EXTRAS]: and make the base image meanwhile.
install_patchlab() {
    [ -z "${PATCHLAB_TEST_INSTALLED:-}" ] || return 0  # Under test-rootless, which has done it.
    local python
    for python in python3 python3.14 python3.13 python3.12 python3.11 ""; do
        if [ -z "$python" ]; then
            echo "Please install Python 3.11 or later, and run this again." >&2
            exit 1
        fi
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then break; fi
    done
    "$python" -c 'import ensurepip' 2>/dev/null || install_packages "$python-venv"
    [ -x "$project/.venv/bin/pip" ] || "$python" -m venv "$project/.venv"
    "$project/.venv/bin/pip" install --quiet --disable-pip-version-check --no-compile \
        --editable "$project${1:+[$1]}" &
    make_base trixie
    wait $!
    PATH=$project/.venv/bin:$PATH
}

# make_base RELEASE: a base image from Debian's packages, so that no image registry is needed.
make_base() {
    local archive=$project/.cache/$1.tar
    [ ! -e "$archive" ] || return 0
    need mmdebstrap:mmdebstrap
    [ -e /usr/share/keyrings/debian-archive-keyring.gpg ] || install_packages debian-archive-keyring
    echo "Making a Debian base image. This takes about a minute, once." >&2
    mkdir -p "$project/.cache"
    # As in Debian's slim images, installs skip syncing, documents and translations.
    mmdebstrap --quiet --variant=apt --include=git,ca-certificates,passwd,tzdata --format=tar \
        --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' \
        --dpkgopt='path-exclude=/usr/share/locale/*' --aptopt='Acquire::Languages "none"' \
        --keyring=/usr/share/keyrings/debian-archive-keyring.gpg "$1" - >"$archive.partial"
    mv "$archive.partial" "$archive"
}

# install_podman5 FOLDER: put Podman 5 or later on PATH: the system's, or else conda-forge's, installed in the folder.
install_podman5() {
    local folder version
    version=$(podman --version)
    version=${version##* }
    if [ "${version%%.*}" -ge 5 ]; then
        need pasta:passt
        return
    fi
    folder=$(realpath --canonicalize-missing "$1")
    # The installation holds its own path, and so cannot be moved.
    if [ "$(cat "$folder/installed-in" 2>/dev/null)" != "$folder" ]; then
        if ! command -v micromamba >/dev/null; then
            echo "This needs Podman 5, and yours is $version. Install that, or micromamba to get conda-forge's." >&2
            exit 1
        fi
        echo "Installing Podman 5 from conda-forge in $folder." >&2
        [ ! -e "$folder/conda-meta" ] || rm -rf "$folder"
        (umask 022 && micromamba create --quiet -y -p "$folder" -c conda-forge 'podman=5' crun passt aardvark-dns)
        echo "$folder" >"$folder/installed-in"
    fi
    PATH=$folder/bin:$PATH
}

need git:git python3:python3 podman:podman runc:runc newuidmap:uidmap slirp4netns:slirp4netns \
    fuse-overlayfs:fuse-overlayfs
