use tapline_binary::Function;
use tapline_core::Bitness;

use super::fixture::Fixture;
use super::*;

/// The class of each line, or `None` where it was not taken for code.
fn classes(code: &Fixture, function: &Function) -> Vec<Option<Class>> {
    let graph = Graph::new(decode(code, function, &[]));
    let classes = classify(&graph, code.has_funclets);
    let block_of = |rva| (0..graph.blocks.len()).find(|&block| graph.range(block).contains(&rva));
    function.rows.iter().map(|row| block_of(row.rva).map(|block| classes[block])).collect()
}

fn way_counts(code: &Fixture) -> Vec<usize> {
    let graph = Graph::new(decode(code, &code.function(), &[]));
    assert!(!graph.listing.is_open);
    decisions(&graph, &classify(&graph, false), &code.function(), !code.has_funclets)
        .iter()
        .map(|it| it.ways.len())
        .collect()
}

const LIVE: Option<Class> = Some(Class::Live);
const IGNORED: Option<Class> = Some(Class::Ignored);

#[test]
fn msvcs_32_bit_tables_in_the_code_are_data() {
    let mut code = Fixture::new(&[
        // cmp eax, 3; ja default; movzx eax, byte [indices + eax]; jmp [table + eax*4]
        "83f803 7710 0fb68023104000 ff24851b104000",
        "c3",
        "c3",
        // A call that is not known never to return runs into the table.
        "90 @0",
        "13104000 14104000",
        "00 01 01 00",
    ]);
    (code.bitness, code.linked_base) = (Bitness::Bits32, 0x40_0000);
    assert_eq!(classes(&code, &code.function()), [LIVE, LIVE, LIVE, LIVE, None, None]);
    assert_eq!(way_counts(&code), [3]);
}

#[test]
fn msvcs_64_bit_tables_count_from_the_image() {
    let mut code = Fixture::new(&[
        // cmp eax, 1; ja default; lea rcx, [image]; mov eax, [rcx + rax*4 + table]; add rax, rcx; jmp rax
        "83f801 7715 488d0df4efffff 8b84811c100000 4801c8 ffe0",
        "c3",
        "c3",
        "c3 90",
        "18100000 19100000",
    ]);
    (code.linked_base, code.has_funclets) = (0x1_4000_0000, true);
    assert_eq!(classes(&code, &code.function()), [LIVE, LIVE, LIVE, LIVE, None]);
    assert_eq!(way_counts(&code), [3]);
}

#[test]
fn a_jump_that_cannot_be_followed_leaves_the_function_open() {
    let code = Fixture::new(&["ffe7", "@0 c3"]);
    assert!(decode(&code, &code.function(), &[]).is_open);
    assert_eq!(classes(&code, &code.function()), [LIVE, LIVE]);
    let tail_call = Fixture::new(&["53 5b ffe7"]);
    assert!(!decode(&tail_call, &tail_call.function(), &[]).is_open);
}

#[test]
fn clean_up_and_what_follows_a_throw_are_ignored_but_a_catch_is_not() {
    let mut code = Fixture::new(&["@0", "c3", "4883fa01 7405", "@1", "@2", "c3"]);
    code.callees = vec!["__cxa_throw", "_Unwind_Resume", "__cxa_begin_catch"];
    let function = Function { landing_pads: vec![code.line(3)], ..code.function() };
    for has_pdb in [false, true] {
        code.has_funclets = has_pdb;
        assert_eq!(classes(&code, &function), [LIVE, IGNORED, IGNORED, IGNORED, LIVE, LIVE]);
    }
}

#[test]
fn of_microsofts_funclets_only_a_catch_is_required() {
    // The body and its continuation, a funclet that destroys, and one that returns the continuation.
    let mut code = Fixture::new(&["@0", "c3", "@0 c3", "@0 488d05edffffff c3"]);
    code.has_funclets = true;
    let function = Function { landing_pads: vec![code.line(3), code.line(4)], ..code.function() };
    assert_eq!(classes(&code, &function), [LIVE, LIVE, Some(Class::Doubtful), LIVE]);
}

#[test]
fn the_compilers_checks_are_not_branches() {
    let mut code = Fixture::new(&["85c0 7405", "@0", "85c0 7401", "90", "c3"]);
    assert_eq!(way_counts(&code), [2, 2]);
    code.callees = vec!["__stack_chk_fail"];
    assert_eq!(way_counts(&code), [2]);
}

#[test]
fn without_a_row_for_each_condition_only_equalities_make_a_switch() {
    // cmp eax, 1; jcc; cmp eax, 2; jcc
    for (jumps, ways) in [("83f801 7406 83f802 7402", &[3][..]), ("83f801 7c06 83f802 7d02", &[2, 2])] {
        let mut code = Fixture::new(&[jumps, "c3", "c3", "c3"]);
        code.has_funclets = true;
        assert_eq!(way_counts(&code), ways);
    }
}

#[test]
fn the_bounds_check_of_an_array_does_not_cut_a_table_short() {
    let code = Fixture::new(&[
        // cmp edi, 2; jae; movzx eax, byte [rsi + rdi]; lea rcx, [table]; movsxd rax, [rcx + rax*4]; add; jmp rax
        "83ff02 7317 0fb6043e 488d0d0d000000 48630481 4801c8 ffe0",
        "c3 c3 c3",
        "c3",
        "fcffffff fdffffff feffffff",
    ]);
    assert_eq!(way_counts(&code), [2, 3]);
}
