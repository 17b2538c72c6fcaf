#!/bin/sh
# make-disk.sh WORK: adds forebay and the tests to the Debian in WORK/root, and writes WORK/disk.img.
set -eu
umask 022
work=$1
root=$work/root
venv=/srv/app/venv
packages=$venv/lib/python3.11/site-packages

rm -rf "$root/srv"
chroot "$root" python3 -m venv --without-pip $venv
cp -R "$work/packages/." "$root$packages"
# uv wrote it for the host's interpreter.
sed "1c#!$venv/bin/python" "$work/packages/bin/forebay" >"$root$venv/bin/forebay"
chmod +x "$root$venv/bin/forebay"

# The guest's apps and clients are partly the benchmark's.
cp --parents bench/*.py bench/apps/*.py bench/incidents/*.py "$root$packages"
cp -R tests/system/guest "$root/srv/tests"
cp "$work/arguments" "$root/srv/tests"
cp deploy/mysite.service deploy/mysite.socket tests/system/tests.service "$root/etc/systemd/system"

# Here it takes a second, and under emulation most of a minute.
chroot "$root" python3 -m compileall -q /srv/app
mke2fs -q -F -t ext4 -E lazy_itable_init=0,lazy_journal_init=0 -d "$root" "$work/disk.img" 4G
