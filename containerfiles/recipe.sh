#!/bin/sh
# The steps that fit a project's own recipe to a sandbox. Runs as root, at build.
set -eu

home_of() { awk -F: -v user="$1" '$1 == user || $3 == user { print $6; exit }' /etc/passwd; }

# feature USER NAME=VALUE...: install the feature in feature.tar.
feature() {
    user=$1
    shift
    home=$(home_of "$user")
    [ -n "$home" ] || user=root home=/root
    folder=$(mktemp -d)
    chmod 755 "$folder"
    cd "$folder"
    tar -xf /opt/patchlab/feature.tar
    chmod +x install.sh
    env _REMOTE_USER="$user" _CONTAINER_USER="$user" _REMOTE_USER_HOME="$home" _CONTAINER_USER_HOME="$home" "$@" ./install.sh
    rm -rf "$folder" /opt/patchlab/feature.tar
}

# take_over THEIRS OURS: let the sandbox's user use what was installed for the recipe's. System groups are not passed on.
take_over() {
    home=$(home_of "$1")
    if [ -z "$home" ] || [ "$(id -u "$1")" = "$(id -u "$2")" ]; then return; fi
    for number in $(id -G "$1"); do
        group=$(awk -F: -v id="$number" '$3 == id && id >= 100 { print $1; exit }' /etc/group)
        [ -z "$group" ] || usermod --append --groups "$group" "$2" 2>/dev/null || addgroup "$2" "$group"
    done
    case $home in
        /root) chmod a+rx /root ;;
        /home/?*) [ ! -d "$home" ] || chown -hR "$2" "$home" ;;
    esac
}

# link WORKSPACE PATH...: the project is also where its authors mount it, over whatever the image has there.
link() {
    workspace=$1
    shift
    for path; do
        rm -rf "$path"
        mkdir -p "$(dirname "$path")"
        ln -s "$workspace" "$path"
    done
}

"$@"
