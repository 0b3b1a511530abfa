#!/bin/bash
# The Arm kernels against the reference ones, cross-compiled and run under QEMU: three 64-bit cores, and the
# portable kernels on a 32-bit one.
set -euo pipefail

source=$PWD
# Debian 12's versions.
libraries=(libcunit1{,-dev}'=2.1-3-dfsg-2.6' libinih{1,-dev}'=55-1' libcyaml{1,-dev}'=1.3.1-1' libyaml-{0-2,dev}'=0.2.5-1')

# Unpacks the libraries of another architecture into the current folder, leaving the system as it is.
fetch_libraries() {
    local apt=(-qq "-oAPT::Architecture=$1" "-oAPT::Architectures=$1" "-oDir::State::Lists=$PWD/lists"
        "-oDir::Cache=$PWD/cache" "-oAPT::Sandbox::User=$(id -un)")
    mkdir -p lists/partial
    apt-get "${apt[@]}" update
    apt-get "${apt[@]}" download "${libraries[@]}"
    for package in *.deb; do dpkg -x "$package" root; done
}

check() (
    architecture=$1 triplet=$2 emulator=$3
    shift 3
    if ! command -v "$triplet-gcc" >/dev/null || ! command -v "$emulator" >/dev/null; then
        echo "SKIPPED: $architecture (no $triplet-gcc or $emulator)"
        exit 0
    fi
    mkdir "$WORK/$architecture"
    cd "$WORK/$architecture"
    fetch_libraries "$architecture"
    lib=$PWD/root/usr/lib/$triplet
    "$source/configure" -q --host="$triplet" --disable-onnx --disable-vulkan CFLAGS="-O2 -Wno-psabi" \
        CPPFLAGS="-I$PWD/root/usr/include" LDFLAGS="-L$lib -Wl,-rpath-link,$lib" PKG_CONFIG=pkg-config \
        PKG_CONFIG_LIBDIR="$lib/pkgconfig" PKG_CONFIG_SYSROOT_DIR="$PWD/root" TOOL_CFLAGS=" " TOOL_LIBS=" " >/dev/null
    make -s -j"$(nproc)" tests/cpu/kernels >/dev/null
    for core in "$@"; do
        TENON_TEST_FACTOR=1 "$emulator" -cpu "$core" -L "/usr/$triplet" -E "LD_LIBRARY_PATH=$PWD/.libs:$lib" \
            tests/cpu/.libs/kernels >log || {
            cat log
            exit 1
        }
        echo "cpu: the kernels pass on an emulated $core"
    done
)

check arm64 aarch64-linux-gnu qemu-aarch64 cortex-a53 cortex-a76 max
check armhf arm-linux-gnueabihf qemu-arm cortex-a15
