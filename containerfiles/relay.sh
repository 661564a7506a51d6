#!/bin/sh
# Runs in a sandbox, as its user: joins its loopback to the gateway's sockets. Nothing is enforced here.
door=${0%/*}

if [ -e "$door/authority.pem" ]; then
    cat /etc/ssl/certs/ca-certificates.crt "$door/authority.pem" >/patchlab/authorities.pem 2>/dev/null
    # Java reads no PEM file.
    if keytool=$(command -v keytool); then
        java=$(readlink -f "$keytool")
        cat "${java%/bin/*}/lib/security/cacerts" >/patchlab/authorities.jks 2>/dev/null ||
            cat "${java%/bin/*}/jre/lib/security/cacerts" >/patchlab/authorities.jks
        keytool -importcert -noprompt -alias patchlab -file "$door/authority.pem" \
            -keystore /patchlab/authorities.jks -storepass changeit >/dev/null 2>&1
    fi
fi

# In a session of their own, out of the reach of Ctrl-C, and started again if the tool kills one.
while read -r _ from to; do
    # shellcheck disable=SC2016
    setsid sh -c 'while :; do "$0/loader" --library-path "$0" "$0/socat" -t 60 -b 65536 "$1" "$2"; sleep 0.2; done' \
        "$door" "$from" "$to" </dev/null >/dev/null 2>&1 &
done <"$door/relays"

tries=0
while read -r sign _; do
    until grep -qs -- "$sign" /proc/net/tcp /proc/net/unix; do
        [ $((tries += 1)) -lt 1000 ] || { echo "The relay to Patchlab's gateway did not start." >&2 && exit 0; }
        sleep 0.01
    done
done <"$door/relays"
