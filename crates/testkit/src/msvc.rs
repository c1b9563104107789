//! `cl.exe`, given gcc's flags.

use std::process::Command;

use crate::Toolchain;
use crate::toolchain::Product;

pub fn command(toolchain: Toolchain, product: Product, words: &[String], output: &str) -> Command {
    let mut cl = find_cl(if toolchain.pointer_size() == 4 { "x86" } else { "x64" });
    cl.args(["/nologo", "/Z7", "/Od", "/MD", "/EHsc", "/utf-8", "/std:c++20", "/D_CRT_SECURE_NO_WARNINGS"]);
    cl.args(words.iter().filter_map(|word| translate(word)));
    if product == Product::Objects {
        cl.arg("/c");
    } else {
        cl.args((product == Product::Library).then_some("/LD"));
        cl.arg(format!("/Fe:{output}")).args(["/link", "/DEBUG:FULL", "/INCREMENTAL:NO"]);
    }
    cl
}

/// `None` for a flag that has no counterpart.
fn translate(word: &str) -> Option<String> {
    let Some(flag) = word.strip_prefix('-') else { return Some(word.to_owned()) };
    match flag.split_at_checked(1)? {
        ("O", "0") => Some("/Od".into()),
        ("O", _) => Some("/O2".into()),
        ("D" | "I" | "U", _) => Some(format!("/{flag}")),
        ("l", "m" | "pthread") => None,
        ("l", library) => Some(format!("{library}.lib")),
        _ => (flag == "static").then(|| "/MT".into()),
    }
}

#[cfg(windows)]
fn find_cl(architecture: &str) -> Command {
    find_msvc_tools::find(architecture, "cl.exe").expect("Visual Studio's C++ tools are installed")
}

#[cfg(not(windows))]
fn find_cl(_: &str) -> Command {
    unreachable!("only a Windows host uses cl.exe")
}

#[cfg(test)]
mod tests {
    #[test]
    fn flags_are_translated_or_dropped() {
        let words = "a.c -O0 -O2 -DX=1 -Idir -lole32 -lm -static -fno-builtin".split(' ');
        let translated: Vec<String> = words.filter_map(super::translate).collect();
        assert_eq!(translated.join(" "), "a.c /Od /O2 /DX=1 /Idir ole32.lib /MT");
    }
}
