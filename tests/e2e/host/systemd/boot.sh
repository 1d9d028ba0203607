#!/bin/bash
# boot.sh DIRECTORY: runs systemd as PID 1 of new namespaces, with the units in DIRECTORY/units and no others.
# It sees this machine read-only, apart from DIRECTORY, and has a network of its own. It ends when this script's
# input does.
set -euo pipefail
directory=$1

if [[ $$ != 1 ]]; then
    hierarchy=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET)
    group=$hierarchy$(sed -n 's/^0:://p' /proc/self/cgroup)/regent-test-$$
    mkdir "$group"
    (
        echo $BASHPID >"$group/cgroup.procs"
        exec setpriv --pdeathsig KILL unshare --mount --pid --net --ipc --uts --cgroup --kill-child --mount-proc "$0" "$@"
    ) &
    cat >/dev/null
    kill -KILL $! || :
    until find "$group" -depth -type d -exec rmdir {} + 2>/dev/null; do sleep .05; done
    exit
fi

ip link set lo up
ip link add eth0 type veth peer name far
ip link set eth0 up
ip link set far up
ip address add 10.77.0.2/24 dev eth0
ip route add default via 10.77.0.1

umount --recursive /sys
mount -t sysfs -o ro sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount --bind -o ro /proc/sys /proc/sys
for scratch in /run /var/lib /var/log /var/tmp; do mount -t tmpfs -o mode=755 tmpfs $scratch; done
mkdir -p /run/dev/{pts,shm} /run/systemd/journald.conf.d
cp -a /dev/{null,zero,full,random,urandom,tty} /run/dev
mount --bind /run/dev /dev
printf '[Journal]\nReadKMsg=no\nAudit=\nRateLimitBurst=0\n' >/run/systemd/journald.conf.d/test.conf

cd "$directory/units"
cp /lib/systemd/system/systemd-journald.{service,socket} .
for target in default sysinit basic shutdown; do printf '[Unit]\nDefaultDependencies=no\n' >$target.target; done
mkdir -p default.target.wants
ln -s ../systemd-journald.service default.target.wants/
mount --bind "$directory" "$directory"
mount -o remount,bind,ro /
cd "$directory"
exec env -i container=test SYSTEMD_UNIT_PATH="$directory/units" SYSTEMD_GENERATOR_PATH=/nonexistent /lib/systemd/systemd
