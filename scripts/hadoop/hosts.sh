# shellcheck shell=bash
# The part of scripts/mini-hadoop that makes the hosts of `up --hosts N`: `master`, and `node1` to `nodeN`.
#
# A host is a set of network, mount and UTS namespaces, which an idle process (the holder) keeps open. The bridge that
# joins the hosts is in the master's namespace, and has no link to the machine's own network. Without root, all hosts
# share one user namespace, in which the user is root.

# This network is reserved for documentation, so it cannot be mistaken for a real one.
readonly NETWORK=192.0.2
readonly EXIT_NO_NAMESPACES=77

node_names() { seq -f 'node%g' "${nodes?}"; }
host_names() { ((nodes == 0)) || { echo master && node_names; }; }
is_host() { [[ $'\n'$(host_names)$'\n' == *$'\n'"${1:-?}"$'\n'* ]]; }
host_number() { if [[ $1 == master ]]; then echo 100; else echo "${1#node}"; fi; }
address_of() { echo "$NETWORK.$(host_number "$1")"; }

host_of() { # DAEMON
    if ((nodes == 0)); then
        echo localhost
    elif [[ $1 == dn? || $1 == nm? ]]; then
        echo "node${1:2}"
    else
        echo master
    fi
}

# Prints the id of the process that keeps a host's namespaces open. Checking its environment guards against a reused id.
holder_of() {
    local pid
    [[ -f $DIR/pids/$1 ]] && pid=$(<"$DIR/pids/$1") &&
        grep -qszxF "MINI_HADOOP_HOLDS=$DIR/hosts/$1" "/proc/$pid/environ" && echo "$pid"
}

is_up() { holder_of "$1" >/dev/null; }

# Sets `entry` to the prefix that makes a command run on a host. The prefix is empty for a cluster on loopback.
entry_to() {
    local pid
    entry=()
    ((nodes > 0)) || return 0
    pid=$(holder_of "$1") || die "$1 is down"
    entry=(nsenter --target "$pid" --net --mount --uts)
    [[ /proc/$pid/ns/user -ef /proc/self/ns/user ]] || entry+=(--user --preserve-credentials)
    # Entering a mount namespace resets the working directory.
    entry+=(env "--chdir=$PWD")
}

on_host() { # HOST COMMAND...
    local entry
    entry_to "$1"
    "${entry[@]}" "${@:2}"
}

# Sets `unshare` to the command that makes the master's namespaces.
find_namespaces() {
    local user program
    for program in ip unshare nsenter mount hostname; do
        command -v "$program" >/dev/null || {
            echo "mini-hadoop: --hosts needs $program (Debian: iproute2 util-linux mount hostname)" >&2
            exit "$EXIT_NO_NAMESPACES"
        }
    done
    for user in '' --map-root-user; do
        unshare=(unshare ${user:+"$user"} --net --mount --uts)
        "${unshare[@]}" sh -c 'mount --bind /etc/hosts /etc/hosts && ip link add type bridge && ip link add type veth' \
            2>/dev/null && return
    done
    echo "mini-hadoop: --hosts needs network namespaces with bridges, and this system allows $(id -un) none." \
        "Run it as root, or allow unprivileged user namespaces" >&2
    exit "$EXIT_NO_NAMESPACES"
}

write_hosts_files() {
    local host other address
    mkdir -p "$DIR/hosts"
    for host in $(host_names); do
        echo '127.0.0.1 localhost' >"$DIR/hosts/$host"
        for other in $(host_names); do
            address=$(address_of "$other")
            [[ $other != "$host" || " ${MINI_HADOOP_LOOPBACK_NAMES:-} " != *" $host "* ]] || address=127.0.1.1
            echo "$address $other" >>"$DIR/hosts/$host"
        done
    done
}

hold_namespaces() { # HOST UNSHARE_COMMAND...
    # shellcheck disable=SC2016 # The inner shell expands these.
    local script='mount --bind "$2" /etc/hosts && hostname "$1" && ip link set lo up && cd / &&
        exec env "MINI_HADOOP_HOLDS=$2" sleep infinity'
    setsid "${@:2}" sh -c "$script" sh "$1" "$DIR/hosts/$1" </dev/null >"$DIR/logs/$1.log" 2>&1 9<&- &
    echo $! >"$DIR/pids/$1"
    disown
    until is_up "$1"; do
        [[ -d /proc/$! ]] || die "could not make the host $1; see $DIR/logs/$1.log"
        sleep 0.02
    done
}

# A host's MAC address is fixed, so that a restarted node still matches its neighbours' ARP caches.
mac_of() { printf '02:00:00:00:00:%02x' "$(host_number "$1")"; }

power_on() {
    local unshare entry
    ! is_up "$1" || return 0
    if [[ $1 == master ]]; then
        find_namespaces
        hold_namespaces master "${unshare[@]}"
        on_host master ip link add eth0 address "$(mac_of master)" type bridge
    else
        entry_to master
        hold_namespaces "$1" "${entry[@]}" unshare --net --mount --uts
        on_host master ip link add "$1" up master eth0 type veth \
            peer name eth0 address "$(mac_of "$1")" netns "$(holder_of "$1")"
    fi
    on_host "$1" ip address add "$(address_of "$1")/24" dev eth0
    on_host "$1" ip link set eth0 up
}

refuse_from_within() {
    local pid
    pid=$(holder_of "$1") || return 0
    [[ ! /proc/$pid/ns/net -ef /proc/self/ns/net ]] || die "this would end the command itself, which runs on $1"
}

# Kills every process on a host. The host's namespaces disappear with the last process.
power_off() {
    local holder namespace links pids pid
    holder=$(holder_of "$1") || return 0
    # The link is deleted first, so that peers see silence, as after a power cut, rather than closed connections.
    if [[ $1 != master ]] && is_up master; then on_host master ip link delete "$1" 2>/dev/null || true; fi
    namespace=$(readlink "/proc/$holder/ns/net")
    # The holder is killed last, because no other namespace can reuse this namespace's number while the holder lives.
    while
        links=$(find /proc/[0-9]*/ns/net -maxdepth 0 -lname "net:?${namespace//[^0-9]/}?" ! -path "/proc/$holder/*" \
            2>/dev/null || true)
        [[ -n $links ]]
    do
        mapfile -t pids <<<"${links//[^0-9$'\n']/}"
        kill -KILL "${pids[@]}" 2>/dev/null || true
        for pid in "${pids[@]}"; do await_end "$pid"; done
    done
    end_process "$holder"
    rm -f "$DIR/pids/$1"
}
