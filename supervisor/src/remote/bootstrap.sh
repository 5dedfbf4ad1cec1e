# Finds or installs a forkline on the other machine, and becomes its agent. /bin/sh reads this from its stdin, followed
# by one line that calls `main`. The client sends nothing more until it is asked to, so the shell cannot read ahead.
# Whatever sets a variable or the umask runs in a subshell: the job inherits the rest.

# A login script may have left a line unfinished.
reply() { printf '\nforkline-remote: %s\n' "$*" >&3; }

# FOLDER
is_private() {
    [ -d "$1" ] && [ ! -L "$1" ] || return 1
    case $(stat -c %u:%a "$1") in
    "$(id -u)":700 | "$(id -u)":2700) ;;
    *) return 1 ;;
    esac
}

# FILE
is_intact() { [ -f "$1" ] && [ "$(sha256sum <"$1")" = "$hash  -" ]; }

# PROGRAM
speaks_protocol() {
    said=$("$1" agent --protocol 2>&1 </dev/null)
    case $?:$said in
    0:*"$protocol") return 0 ;;
    0:* | 2:*) reply "problem $1 is a version that cannot work with this one" ;;
    *) reply "problem $1 does not run: ${said#"$1: "}" ;;
    esac
    return 1
}

# FOLDER. It prints why it fails.
make_folder() {
    mkdir -p "$1" || return 1
    is_private "$1" || { echo "it must be a folder of your own, with mode 700"; return 1; }
    mkdir -p "$1/$hash" && touch "$part" && chmod 700 "$part" || return 1
    "$part" 2>/dev/null || { echo "programs cannot be run from it; is it mounted noexec?"; return 1; }
}

# FOLDER. It prints why it fails. Every byte is taken even if the disk is full, to stay in step with the client.
receive_copy() {
    reply "send $1"
    head -c "$size" | { cat >"$part" || { cat >/dev/null; false; }; } || return 1
    is_intact "$part" || { echo "the copy arrived damaged"; return 1; }
    mv -f "$part" "$1/$hash/forkline"
}

# FOLDER
install_in() {
    part=$1/$hash/part.$$
    why=$(make_folder "$1" 2>&1 && receive_copy "$1" 2>&1) && return 0
    if is_private "$1"; then
        rm -f "$part"
        rmdir "$1/$hash" "$1" 2>/dev/null
    fi
    reply "problem cannot copy forkline to $1: ${why:-a write failed}"
    return 1
}

# FOLDER... It prints the path of an intact copy.
find_copy() {
    for tool in cat head id sha256sum stat; do
        command -v $tool >/dev/null || { reply "problem cannot copy forkline without the program $tool"; return 1; }
    done
    for folder; do
        is_private "$folder" && is_intact "$folder/$hash/forkline" && echo "$folder/$hash/forkline" && return 0
    done
    for folder; do
        install_in "$folder" && echo "$folder/$hash/forkline" && return 0
    done
    return 1
}

# PROTOCOL MACHINE HASH SIZE. It prints the path of a forkline that can be the agent.
find_forkline() {
    protocol=$1 hash=$3 size=$4
    umask 077
    if [ "$(uname -sm)" != "$2" ]; then
        reply "problem it is $(uname -sm), and this forkline is for $2"
    elif copy=$(find_copy "${XDG_CACHE_HOME:-$HOME/.cache}/forkline-remote" "${TMPDIR:-/tmp}/forkline-remote-$(id -u)")
    then
        speaks_protocol "$copy" && printf %s "$copy" && return
    fi
    # pip and cargo install into folders that a login with no terminal may not have on its PATH.
    for own in "$(command -v forkline)" "$HOME/.local/bin/forkline" "$HOME/.cargo/bin/forkline"; do
        [ -x "$own" ] && [ "$own" != "${tried-}" ] || continue
        speaks_protocol "$own" && reply "own $own" && printf %s "$own" && return
        tried=$own
    done
    reply none
}

main() {
    exec 3>&1
    reply hello
    set -- "$(find_forkline "$@")"
    [ -z "$1" ] || exec "$1" agent 3>&-
}
