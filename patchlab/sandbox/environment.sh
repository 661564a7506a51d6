# shellcheck shell=sh
# Gives a sandbox's programs a time zone, a locale and a terminal type that its image has. Other scripts source it.

if [ -n "${PATCHLAB_TZ-}" ]; then
    export TZ="${TZ-$PATCHLAB_TZ}"
    # Debian keeps older names, such as US/Eastern, in a package of their own.
    if [ "$TZ" = "$PATCHLAB_TZ" ] && [ -e /patchlab/zone ] && ! [ -f "/usr/share/zoneinfo/$TZ" ]; then
        TZ=:/patchlab/zone
    fi
fi

export LANG="${LANG:-C.UTF-8}"
case ${LC_ALL:-${LC_CTYPE:-$LANG}} in
    C.*) ;;
    *.[Uu][Tt][Ff]*)
        if [ -x /usr/bin/locale ] && [ "$(/usr/bin/locale charmap 2>/dev/null)" != UTF-8 ]; then
            LANG=C.UTF-8
            unset LC_ALL LC_CTYPE
        fi
        ;;
esac

knows_terminal() {
    for folder in "${TERMINFO-}" "${HOME-}/.terminfo" /etc/terminfo /lib/terminfo /usr/share/terminfo; do
        if [ -f "$folder/${TERM%"${TERM#?}"}/$TERM" ]; then return 0; fi
    done
    [ "$TERM" = dumb ]
}
if [ -n "${TERM-}" ] && ! knows_terminal; then TERM=xterm-256color; fi
