#!/bin/bash
# boot.sh DIRECTORY: runs systemd as PID 1 of new namespaces, with the units in DIRECTORY/units and those that a test
# installs. This machine's root file system is read-only to it, but for DIRECTORY, and it has a network of its own. It
# ends when this script's input does.
set -euo pipefail
directory=$1

if [[ $$ != 1 ]]; then
    groups=()
    while IFS=: read -r _ controllers path; do
        if [[ -n $controllers ]]; then
            parent=/sys/fs/cgroup/${controllers#name=}$path
        elif [[ -d /sys/fs/cgroup/unified ]]; then
            parent=/sys/fs/cgroup/unified$path
        else
            # With cgroup v2 alone, a group that has processes cannot hand its controllers down.
            parent=/sys/fs/cgroup
        fi
        groups+=("$parent/regent-test-$$")
        mkdir "${groups[-1]}"
        if [[ $controllers == cpuset ]]; then
            for file in cpuset.{cpus,mems}; do cat "$parent/$file" >"${groups[-1]}/$file"; done
        fi
    done </proc/self/cgroup
    (
        for group in "${groups[@]}"; do echo $BASHPID >"$group/cgroup.procs"; done
        exec setpriv --pdeathsig KILL unshare --mount --pid --net --ipc --uts --cgroup --kill-child --mount-proc "$0" "$@"
    ) &
    cat >/dev/null
    kill -KILL $! || :
    for group in "${groups[@]}"; do
        until find "$group" -depth -type d -exec rmdir {} + 2>/dev/null; do sleep .05; done
    done
    exit
fi

ip link set lo up
ip link add eth0 type veth peer name far
ip link set eth0 up
ip link set far up
ip address add 10.77.0.2/24 dev eth0
ip route add default via 10.77.0.1

hierarchies=$(cut -d: -f2 /proc/self/cgroup)
umount --recursive /sys
mount -t sysfs -o ro sysfs /sys
if [[ -z $hierarchies ]]; then
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
else
    mount -t tmpfs tmpfs /sys/fs/cgroup
    mount --mkdir -t cgroup2 cgroup2 /sys/fs/cgroup/unified
    for controllers in $hierarchies; do
        mount --mkdir -t cgroup -o "${controllers/#name=/none,name=}" cgroup "/sys/fs/cgroup/${controllers#name=}"
    done
fi

for scratch in /run /var/lib /var/log /var/tmp; do mount -t tmpfs -o mode=755 tmpfs $scratch; done
mount --mkdir --bind "$directory" /run/directory
for tree in /etc /tmp /usr; do
    mkdir -p /run/changes$tree/{upper,work}
    chmod --reference=$tree /run/changes$tree/upper
    mount -t overlay -o lowerdir=$tree,upperdir=/run/changes$tree/upper,workdir=/run/changes$tree/work overlay $tree
done
mount --bind /run/directory "$directory"
mount -t tmpfs -o mode=755 tmpfs /etc/systemd/system

# Only the network's settings are this namespace's own. kubelet insists on these others, so it is shown copies.
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys
for setting in vm/{overcommit_memory=1,panic_on_oom=0} kernel/panic{=10,_on_oops=1} \
    kernel/keys/root_max{keys=1000000,bytes=25000000}; do
    copy=$(mktemp --tmpdir=/run/changes)
    echo "${setting#*=}" >"$copy"
    mount --bind "$copy" "/proc/sys/${setting%=*}"
done

mkdir -p /run/dev/{pts,shm} /run/systemd/journald.conf.d
cp -a /dev/{null,zero,full,random,urandom,tty} /run/dev
mknod /run/dev/ptmx c 5 2
ln -s null /run/dev/kmsg
ln -s /proc/self/fd /run/dev/fd
mount --bind /run/dev /dev
printf '[Journal]\nReadKMsg=no\nAudit=\nRateLimitBurst=0\n' >/run/systemd/journald.conf.d/test.conf

mkdir -p "$directory/units"
cd "$directory/units"
cp /lib/systemd/system/systemd-journald.{service,socket} .
for target in default sysinit basic shutdown; do printf '[Unit]\nDefaultDependencies=no\n' >$target.target; done
mkdir -p default.target.wants
ln -s ../systemd-journald.service default.target.wants/
mount -o remount,bind,ro /
# Shared within these namespaces only, since unshare has cut them off from the machine's mounts.
mount --make-rshared /
cd "$directory"
exec env -i container=test SYSTEMD_UNIT_PATH="/etc/systemd/system:$directory/units" \
    SYSTEMD_GENERATOR_PATH=/nonexistent /lib/systemd/systemd
