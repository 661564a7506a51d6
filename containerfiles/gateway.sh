#!/bin/sh
# The gateway's container: `gateway.sh install|run|allow`. The host describes each lab in GATEWAY_* variables.
set -eu

# The sandbox's image may have no socat, or another C library, so it is lent one with all that it loads.
install() {
    sh /opt/patchlab/prepare.sh trust_authorities
    sh /opt/patchlab/prepare.sh packages haproxy socat openssl ca-certificates
    mkdir -p /opt/patchlab/relay /run/gateway
    chown haproxy /run/gateway
    cd /opt/patchlab/relay
    cp /usr/bin/socat ../relay.sh ../quiet.cjs .
    ldd socat | grep -o '/[^ ]*' | xargs cp -L -t .
    mv ld-* loader
}

# An authority that lives for one start of a sandbox, and signs nothing but the hosts of its keys and indexes.
certify() {
    key="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    # shellcheck disable=SC2086
    openssl req -x509 $key -days 3650 -subj "/CN=Patchlab gateway authority" -keyout authority.key -out authority.pem \
        -addext keyUsage=critical,keyCertSign
    # shellcheck disable=SC2086
    openssl req -x509 $key -days 3650 -subj "/CN=Patchlab gateway" -keyout server.pem.key -out server.pem \
        -CA authority.pem -CAkey authority.key -addext basicConstraints=critical,CA:FALSE \
        -addext extendedKeyUsage=serverAuth -addext "subjectAltName=$GATEWAY_NAMES"
    rm authority.key
}

prepare_proxy() {
    if [ -n "$GATEWAY_NAMES" ]; then certify 2>errors || { cat errors && exit 1; }; fi
    echo "$GATEWAY_ALLOWED" >allowed
    echo "$GATEWAY_PRIVATE" >private
    echo "$GATEWAY_DENIED" >denied
    echo "$GATEWAY_HOST_PORTS" >host-ports
    echo "$GATEWAY_KEYED" >keyed
    echo "$GATEWAY_DIRECT" >direct
    echo "$GATEWAY_DIRECT_NETWORKS" >direct-networks
    { hostname -I || :; } | tr ' ' '\n' >own-addresses
    # HAProxy asks only DNS. IPv4 goes first, since a server on localhost more often listens there.
    sed 's/#.*//' /etc/hosts | awk '$1 !~ /%/ { for (i = 2; i <= NF; i++) print tolower($i), $1, $1 ~ /:/ }' |
        sort -s -k3,3 | cut -d' ' -f1,2 >hosts
    # A server cuts a long answer short, and HAProxy does not then ask again over TCP by itself.
    awk 'BEGIN { print "resolvers over_tcp\n accepted_payload_size 65535\n resolve_retries 1" }
        $1 == "nameserver" && $2 !~ /%/ { print " nameserver n" NR, ($2 ~ /:/ ? "tcp6@" : "tcp4@") $2 ":53" }' \
        /etc/resolv.conf >>haproxy.cfg
    [ ! -e authority.pem ] || cp authority.pem /door/
    # HAProxy cannot send its own TLS through another proxy.
    printf %s "${GATEWAY_COMPANY_LOGIN-}" >company-login
    echo "$GATEWAY_FORWARDERS" | while read -r socket address; do
        [ -z "$socket" ] || socat -t 60 "UNIX-LISTEN:$socket,fork,unlink-early" "$address" &
    done
}

run() {
    cd /run/gateway
    printf '%s\n' "$GATEWAY_CONFIGURATION" >haproxy.cfg
    [ -z "${GATEWAY_CHAINED-}" ] || prepare_proxy
    if [ -n "${GATEWAY_RELAYS-}" ]; then
        cp -u /opt/patchlab/relay/* /door/
        echo "$GATEWAY_RELAYS" >/door/relays
    fi
    exec haproxy -db -f haproxy.cfg
}

# allow LIST EXPRESSION...
allow() {
    list=/run/gateway/$1
    shift
    for expression; do
        answer=$(echo "add acl $list $expression" | socat - UNIX-CONNECT:/run/gateway/control.sock)
        [ -z "$answer" ] || { echo "$answer" >&2 && exit 1; }
    done
}

"$@"
