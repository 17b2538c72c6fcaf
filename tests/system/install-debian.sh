#!/bin/sh
# install-debian.sh ROOT: puts Debian, with systemd and a kernel, in a folder.
set -eu
root=$1

rm -rf --one-file-system "$root"
# The private namespace takes debootstrap's mounts with it, however it ends.
unshare --mount debootstrap --arch=amd64 --variant=minbase \
    --include=dbus,linux-image-cloud-amd64,python3,systemd bookworm "$root" >"$root.log"
rm "$root"/var/cache/apt/archives/*.deb

chroot "$root" useradd --system --user-group --home-dir /var/lib/mysite mysite
echo forebay-guest >"$root/etc/hostname"
echo "127.0.0.1 localhost forebay-guest" >"$root/etc/hosts"
