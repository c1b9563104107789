# Makes the current folder a Rust sysroot for Windows, for where rustup cannot add the targets:
# conda-forge's standard library for 64 bits, and `core` built from source for the 32-bit agent.
set -euo pipefail
if ! command -v micromamba >/dev/null; then
  echo "rustup could not add the Windows targets, and micromamba, the other way to get them, is not on PATH." >&2
  echo "Install micromamba, or run: rustup target add x86_64-pc-windows-msvc i686-pc-windows-msvc" >&2
  exit 1
fi
version=$(rustc -V | cut -d' ' -f2)
micromamba create -q -y -p "$PWD/conda" --no-deps -c conda-forge "rust-std-x86_64-pc-windows-msvc=$version" "rust-src=$version"

lib32=lib/rustlib/i686-pc-windows-msvc/lib
mkdir -p $lib32
ln -s "$(rustc --print sysroot)/lib/rustlib/$(rustc --print host-tuple)" "$PWD/conda/lib/rustlib/x86_64-pc-windows-msvc" lib/rustlib/

build() {
  RUSTC_BOOTSTRAP=1 rustc --target i686-pc-windows-msvc --sysroot . --out-dir $lib32 --crate-type rlib --edition 2024 \
    -O -Z force-unstable-if-unmarked --cap-lints allow "$@"
}
library=conda/lib/rustlib/src/rust/library
build --crate-name core $library/core/src/lib.rs
build --crate-name compiler_builtins --cfg 'feature="compiler-builtins"' --cfg 'feature="unmangled-names"' \
  $library/compiler-builtins/compiler-builtins/src/lib.rs
