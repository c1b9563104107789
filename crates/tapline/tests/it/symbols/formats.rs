//! Each way of storing DWARF.

use std::fs;

use super::*;

#[track_caller]
fn assert_reads(program: &Artifact) {
    assert_is_shop(&open(&program.path));
    assert_checks_as_shop(program.tapline("check"));
}

per_toolchain!([Gcc, Clang], with_flags, {
    version_4: "-gdwarf-4",
    version_5: "-gdwarf-5",
    split_4: "-gdwarf-4 -gsplit-dwarf",
    split_5: "-gdwarf-5 -gsplit-dwarf",
    compressed: "-gz=zlib",
});

fn with_flags(toolchain: Toolchain, flags: &str) {
    assert_reads(&shop(toolchain, flags));
}

/// Moves `shop`'s debug information to `shop.debug`.
fn separated(scratch: &Scratch, flags: &str) -> Artifact {
    let program = shop(Gcc, flags).copy_to(scratch);
    tool(scratch, "objcopy --only-keep-debug shop shop.debug");
    tool(scratch, "strip shop");
    program
}

fn move_to_build_id_folder(scratch: &Scratch, folder: &str) {
    let binary = open(&scratch.join("shop"));
    let (head, tail) = binary.build_id().split_at(2);
    scratch.copy(scratch.join("shop.debug"), format!("{folder}/.build-id/{head}/{tail}.debug"));
    fs::remove_file(scratch.join("shop.debug")).unwrap();
}

#[test]
fn zstd_and_the_old_gnu_compression() {
    for kind in ["zstd", "zlib-gnu"] {
        let scratch = Scratch::new();
        let program = shop(Gcc, "").copy_to(&scratch);
        tool(&scratch, &format!("objcopy --compress-debug-sections={kind} shop"));
        assert_is_shop(&open(&program.path));
    }
}

#[test]
fn a_package_of_split_units_and_then_none() {
    let scratch = Scratch::new();
    let sources = ["shop", "stock"].map(|name| source(format!("symbols/{name}.cpp")).display().to_string());
    tool(&scratch, &format!("clang++-19 -g -gsplit-dwarf {} -o shop", sources.join(" ")));
    tool(&scratch, "llvm-dwp-19 -e shop -o shop.dwp");
    tool(&scratch, "rm shop-shop.dwo shop-stock.dwo");
    assert_is_shop(&open(&scratch.join("shop")));

    tool(&scratch, "rm shop.dwp");
    let binary = open(&scratch.join("shop"));
    assert!(own_lines(&binary).functions.iter().any(|function| function.name == "shop::sell(int)"));
    assert!(gaps(&binary).contains("shop-stock.dwo is missing"), "{}", gaps(&binary));
}

#[test]
fn what_dwz_shares_between_programs() {
    let scratch = Scratch::new();
    let program = shop(Gcc, "").copy_to(&scratch);
    tool(&scratch, "cp shop twin");
    tool(&scratch, "dwz -m common.debug -r shop twin");
    assert_reads(&program);

    tool(&scratch, "rm common.debug");
    assert!(open(&program.path).debug_info().is_some());
    let binary = open(&program.path);
    own_lines(&binary);
    assert!(gaps(&binary).contains("common.debug, which holds part of its DWARF, is missing"), "{}", gaps(&binary));
}

#[test]
fn a_debug_link_is_followed_only_to_the_same_build() {
    // Without a build id it is the checksum that tells.
    for flags in ["", "-Wl,--build-id=none"] {
        let scratch = Scratch::new();
        let program = separated(&scratch, flags);
        tool(&scratch, "objcopy --add-gnu-debuglink=shop.debug shop");
        assert_reads(&program);

        scratch.copy(&shop(Gcc, "-gdwarf-4").path, "shop.debug");
        let run = program.tapline("cover").run().exits(125).says("shop.debug was not used: it is from another build");
        assert!(run.stderr.contains("--symbol-path"), "{run}");
    }
}

#[test]
fn a_build_id_leads_into_the_symbol_path() {
    let scratch = Scratch::new();
    let program = separated(&scratch, "");
    move_to_build_id_folder(&scratch, "symbols");
    assert!(open(&program.path).debug_info().is_none());
    assert_checks_as_shop(program.tapline("check").option("--symbol-path", scratch.join("symbols")));
}

#[test]
fn a_process_s_own_root_is_searched() {
    let scratch = Scratch::new();
    let program = separated(&scratch, "");
    move_to_build_id_folder(&scratch, "root/usr/lib/debug");
    let file = fs::File::open(&program.path).unwrap();
    assert_is_shop(&library(&[]).open(Path::new("/opt/shop"), &file, Some(&scratch.join("root"))).unwrap());
}

#[test]
fn mingw_follows_a_debug_link_too() {
    let scratch = Scratch::new();
    let program = shop(Dwarf64, "").copy_to(&scratch);
    tool(&scratch, "x86_64-w64-mingw32-objcopy --only-keep-debug shop.exe shop.debug");
    tool(&scratch, "x86_64-w64-mingw32-objcopy --strip-all --add-gnu-debuglink=shop.debug shop.exe");
    assert_is_shop(&open(&program.path));
}

#[test]
fn an_unreadable_unit_loses_only_itself() {
    let original = shop(Gcc, "");
    let headers = tool(&Scratch::new(), &format!("objdump -h {}", original.path.display()));
    let header = headers.lines().find(|line| line.contains(".debug_info")).unwrap();
    let first_unit = usize::from_str_radix(header.split_whitespace().nth(5).unwrap(), 16).unwrap();
    // Its length, its version, and the place of its abbreviations.
    for field in [2, 4, 10] {
        let scratch = Scratch::new();
        let program = original.copy_to(&scratch);
        let mut bytes = fs::read(&program.path).unwrap();
        bytes[first_unit + field] = 0x77;
        fs::write(scratch.join("bytes"), bytes).unwrap();
        tool(&scratch, "cp bytes shop");

        let results = program.tapline("cover").run().exits(0).result();
        assert!(results.lines("stock.cpp").hit.contains(&marked_line("symbols/stock.cpp", "hit")));
        assert!(!results.files().keys().any(|path| path.ends_with("shop.cpp")));
        assert_eq!(results.gaps("refused-debug-info").len(), 1);
    }
}

#[test]
fn a_library_without_section_headers_has_exports_and_unwind_rows() {
    let scratch = Scratch::new();
    let whole = Gcc.build("symbols/stock.cpp").library();
    tool(&scratch, &format!("llvm-objcopy-19 --strip-sections {} bare.so", whole.path.display()));
    let (whole, bare) = (open(&whole.path), open(&scratch.join("bare.so")));
    let stock = |binary: &Binary| binary.symbols(&|name| name == "_Z5stocki")[0].rva;
    assert_eq!(stock(&bare), stock(&whole));
    let rows = |binary: &Binary| {
        binary.unwind_rows().iter().filter(|row| row.start > stock(binary)).take(3).copied().collect::<Vec<_>>()
    };
    assert_eq!(rows(&bare), rows(&whole));
}
