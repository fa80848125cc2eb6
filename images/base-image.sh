#!/bin/sh
# Builds tfmatrix's base images from Debian's packages, for a machine that reaches no image registry.
# On x86 it also builds the ARM64 one, with qemu inside, for `emulate = true`.
# Usage: base-image.sh [amd64|arm64 ...]. Needs apt, perl and Docker, and installs nothing on this machine.
set -eu

prefix=${TFMATRIX_IMAGE_PREFIX:-tfmatrix}
fail() { echo "base-image: $1" >&2; exit 2; }
command -v apt-get >/dev/null || fail 'this needs Debian or Ubuntu; elsewhere, use the default base or set `base`'
native=$(docker version --format '{{.Server.Arch}}' 2>/dev/null) || fail "no Docker engine answers; start one"
[ $# -gt 0 ] || set -- $(printf '%s\n' "$native" arm64 | uniq)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
chmod 755 "$work"
cd "$work"

mmdebstrap=$(command -v mmdebstrap) || {
    mkdir -p lists/partial
    apt="apt-get -qq -o Dir::State::Lists=$work/lists -o Dir::Cache=$work -o APT::Sandbox::User=$(id -un)"
    $apt update 2>/dev/null || true  # one unreachable source does not matter if another has the package
    $apt download mmdebstrap || fail "mmdebstrap could not be downloaded; install it"
    dpkg -x mmdebstrap_*.deb tools
    mmdebstrap=$work/tools/usr/bin/mmdebstrap
}
# mmdebstrap ignores this machine's apt settings, so its proxy is passed on.
apt-config dump | grep -i '^Acquire::https\?::Proxy' >apt.conf || true

unpack() {  # folder, architecture, packages
    "$mmdebstrap" --quiet --mode=chrootless --variant=extract --skip=check/qemu --skip=check/chrootless \
        --aptopt="$work/apt.conf" --architectures="$2" --include="$3" bookworm "$1" ${TFMATRIX_DEBIAN_MIRROR:+"$TFMATRIX_DEBIAN_MIRROR"}
}
packages=python3,libstdc++6,dash,coreutils,base-files,libc-bin
unpack "$native" "$native" $packages

for arch; do
    echo "building $prefix-base:$arch" >&2
    if [ "$arch" != "$native" ]; then
        [ "$arch" = arm64 ] || fail "only arm64 can be emulated, not $arch"
        unpack "$arch" "$arch" $packages
        unpack qemu "$native" qemu-user-static
        cp qemu/usr/bin/qemu-aarch64-static "$arch/usr/bin/"
    fi
    # No install script ran, so the standard library has no bytecode yet. The native root's Python writes it for both.
    libraries=$(echo "$work/$native"/lib/*-linux-gnu "$work/$native"/usr/lib/*-linux-gnu | tr ' ' :)
    loader=$(find "$native" -name 'ld-linux-*.so.*' -type f | head -n 1)
    PYTHONHOME="$work/$native/usr" PYTHONHASHSEED=0 "$loader" --library-path "$libraries" "$native/usr/bin/python3.11" \
        -B -S -m compileall -q -s "$arch" -p / --invalidation-mode unchecked-hash "$arch/usr/lib/python3.11"
    rm -rf "$arch/etc/apt" "$arch/etc/resolv.conf" "$arch/etc/hostname" "$arch/var/log" "$arch/var/cache" "$arch/var/lib/apt"
    echo 'root:x:0:0:root:/root:/bin/sh' >"$arch/etc/passwd"
    tar -C "$arch" --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --exclude='./dev/*' -cf root.tar .
    # The same packages give the same bytes. Keeping the image then keeps every image and result that is built on it.
    content=$(sha256sum root.tar | cut -d' ' -f1)
    have=$(docker image inspect --format '{{index .Config.Labels "tfmatrix.base"}}' "$prefix-base:$arch" 2>/dev/null) || true
    [ "$have" = "$content" ] ||
        docker import --change "LABEL tfmatrix.base=$content" --change 'ENV PATH=/usr/bin:/bin' root.tar "$prefix-base:$arch"
done
