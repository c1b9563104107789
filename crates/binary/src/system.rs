//! Tells what belongs to the system or a toolchain from what belongs to the user.

use std::path::Path;

use crate::paths;

// All in lower case, with forward slashes.
const SOURCE_ROOTS: &[&str] = &[
    "/usr/include/",
    "/usr/lib/",
    "/usr/lib64/",
    "/usr/share/",
    "/usr/local/include/",
    "/usr/local/lib/",
    "/usr/local/go/",
    "/usr/src/debug/",
    "/usr/src/rustc-",
    "/rustc/",
    "/rust/deps/",
    "/cargo/registry/",
    "/opt/rh/",
    "/nix/store/",
    "/build/glibc-",
    "/build/gcc-",
    "/build/musl-",
    "/build/llvm-toolchain-",
    "/build/reproducible-path/",
];
const SOURCE_FOLDERS: &[&str] = &[
    // Rust
    "/.cargo/registry/",
    "/.cargo/git/",
    "/cargo/registry/src/",
    "/lib/rustlib/",
    // GCC, Clang and their C libraries
    "/include/c++/",
    "/lib/gcc/",
    "/lib/clang/",
    "/libstdc++-v3/",
    "/libgcc/",
    "/compiler-rt/lib/",
    "/sysdeps/",
    "/sysroot/usr/include/",
    "-linux-gnu/include/",
    "-linux-musl/",
    // MinGW
    "-w64-mingw32/include/",
    "/mingw-w64-crt/",
    "/mingw-w64-headers/",
    "/mingw-w64-libraries/",
    "/mingw-w64/include/",
    "/mingw32/include/",
    "/mingw64/include/",
    "/ucrt64/include/",
    "/clang64/include/",
    // Microsoft's, as installed and as recorded in its own libraries
    "/microsoft visual studio",
    "/vc/tools/msvc/",
    "/windows kits/",
    "/microsoft sdks/",
    "/vctools/",
    "/windowssdkinc/",
    "/minkernel/",
    "/onecore/",
    "/binaries/amd64ret/",
    "/binaries/x86ret/",
];
/// Distributions build glibc with paths relative to its top folder.
const GLIBC_FOLDERS: &[&str] = &[
    "argp",
    "assert",
    "catgets",
    "gshadow",
    "shadow",
    "sysvipc",
    "bits",
    "csu",
    "ctype",
    "debug",
    "dirent",
    "dlfcn",
    "elf",
    "gmon",
    "grp",
    "iconv",
    "include",
    "inet",
    "intl",
    "io",
    "libio",
    "locale",
    "login",
    "malloc",
    "math",
    "misc",
    "nptl",
    "nscd",
    "nss",
    "posix",
    "pwd",
    "resolv",
    "resource",
    "rt",
    "setjmp",
    "signal",
    "socket",
    "stdio-common",
    "stdlib",
    "string",
    "sunrpc",
    "termios",
    "time",
    "wcsmbs",
    "wctype",
];

const MODULE_ROOTS: &[&str] = &[
    "/lib/",
    "/lib32/",
    "/lib64/",
    "/bin/",
    "/sbin/",
    "/usr/lib/",
    "/usr/lib32/",
    "/usr/lib64/",
    "/usr/libexec/",
    "/usr/bin/",
    "/usr/sbin/",
];
const MODULE_FOLDERS: &[&str] = &[
    "/windows/system32/",
    "/windows/syswow64/",
    "/windows/winsxs/",
    "/wine/x86_64-windows/",
    "/wine/i386-windows/",
    "/.cargo/bin/",
    "/.rustup/toolchains/",
    "/rustup/toolchains/",
    "/lib/rustlib/",
];
/// Runtimes, which programs often bring along.
const MODULE_NAMES: &[&str] = &[
    "ld-linux",
    "ld-musl-",
    "libc.so",
    "libm.so",
    "libstdc++",
    "libc++",
    "libgcc_s",
    "libwinpthread-",
    "libstd-",
    "ucrtbase",
    "vcruntime",
    "msvcr",
    "msvcp",
    "api-ms-win-",
];

fn comparable(path: &str) -> String {
    path.to_ascii_lowercase().replace('\\', "/")
}

/// Whether a source file, as debug information names it, is part of the system or of a toolchain.
pub fn is_system_source(path: &str) -> bool {
    let lower = comparable(path);
    let is_relative = !paths::is_absolute(path);
    // A user's build may have relative paths too, but then the file is at hand.
    let is_glibc =
        || lower.split_once('/').is_some_and(|(top, _)| GLIBC_FOLDERS.contains(&top)) && !Path::new(path).exists();
    let rooted = if is_relative { format!("/{lower}") } else { lower.clone() };
    SOURCE_ROOTS.iter().any(|root| lower.starts_with(root))
        || SOURCE_FOLDERS.iter().any(|folder| rooted.contains(folder))
        || paths::file_name(path).starts_with('<')
        || is_relative && is_glibc()
}

pub(crate) fn is_system_module(path: &Path) -> bool {
    let lower = comparable(&path.to_string_lossy());
    MODULE_ROOTS.iter().any(|root| lower.starts_with(root))
        || MODULE_FOLDERS.iter().any(|folder| lower.contains(folder))
        || MODULE_NAMES.iter().any(|name| paths::file_name(&lower).starts_with(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn toolchain_sources_are_told_from_projects_in_like_places() {
        for path in [
            "/usr/include/c++/12/vector",
            "/rustc/59807616e/library/std/src/rt.rs",
            "/home/me/.cargo/registry/src/index/libc-0.2/src/lib.rs",
            "sysdeps/nptl/libc_start_call_main.h",
            "string/strdup.c",
            "build/mingw-w64-crt/crt/crtexe.c",
            r"C:\Program Files\Microsoft Visual Studio\2022\Community\VC\Tools\MSVC\14.40\include\vector",
            r"D:\a\_work\1\s\src\vctools\crt\vcstartup\src\startup\exe_common.inl",
            "/src/<built-in>",
        ] {
            assert!(is_system_source(path), "{path}");
        }
        for path in ["/usr/src/app/main.c", "/build/app/main.c", "src/main.c", "/home/me/string/a.c", r"C:\src\a.cpp"] {
            assert!(!is_system_source(path), "{path}");
        }
    }

    #[test]
    fn a_runtime_is_of_the_system_wherever_it_lies() {
        assert!(is_system_module(Path::new(r"C:\app\VCRUNTIME140.dll")));
        assert!(is_system_module(Path::new("/usr/lib/x86_64-linux-gnu/libz.so.1")));
        assert!(!is_system_module(Path::new("/usr/local/lib/libmine.so")));
    }
}
