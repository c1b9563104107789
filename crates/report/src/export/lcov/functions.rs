//! Where functions are listed, and by which names.
//!
//! lcov 1 would read an end line as the function's name, so none is written. lcov 2 then takes a function of C or C++
//! to reach up to the next, and demands that it has run if, and only if, one of those lines has. It judges the functions
//! of one line together, and passes over a line that has only lambdas, which it knows by gcc's way of naming them.

use std::collections::BTreeMap;

use tapline_core::text::printable;
use tapline_model::{CoveredFile, CoveredFunction};

use super::{Lines, nearest};
use crate::export::names::UniqueNames;

const LAMBDA_MARK: &str = "{lambda(";

pub struct Listed {
    pub name: String,
    pub line: u32,
    pub hit: bool,
}

/// What becomes of the functions that start on one line.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// They end the range of the function before, and start their own.
    Boundary,
    /// They are named as lambdas, and the function before goes on past them.
    Inner,
    /// The lines that follow contradict them, so they are listed with a function that ran.
    Guest,
}

/// `lines` must not be empty.
pub fn place(file: &CoveredFile, lines: &Lines) -> Vec<Listed> {
    let groups = by_first_line(&file.functions, lines);
    let roles = if file.path.ends_with(".rs") { vec![Role::Boundary; groups.len()] } else { roles(&groups, lines) };
    let groups = || groups.iter().zip(&roles);
    let is_host = |group: &[&CoveredFunction], role| role == Role::Boundary && any_ran(group);
    let hosts: Vec<u32> = groups().filter(|((_, it), role)| is_host(it, **role)).map(|((&line, _), _)| line).collect();

    let (mut names, mut listed) = (UniqueNames::default(), Vec::new());
    for ((&line, group), role) in groups() {
        for function in group {
            // Many readers end a name at a comma, which demangled names are full of.
            let name = printable(&function.name).replace(',', ";");
            let (name, line) = match (role, nearest(&hosts, line)) {
                (Role::Boundary, _) => (unmarked(&name), line),
                (Role::Guest, Some(host)) => (format!("{} (line {})", unmarked(&name), function.line), host),
                (Role::Inner | Role::Guest, _) => (marked(name), line),
            };
            listed.push(Listed { name: names.claim(name, function.line), line, hit: function.hit });
        }
    }
    listed
}

type Groups<'a> = BTreeMap<u32, Vec<&'a CoveredFunction>>;

/// genhtml fails on a function whose line has no code, as the line that names it often has not.
fn by_first_line<'a>(functions: &'a [CoveredFunction], lines: &Lines) -> Groups<'a> {
    let mut groups = Groups::new();
    for function in functions {
        if let Some((&line, _)) = lines.range(function.line..).next().or(lines.last_key_value()) {
            groups.entry(line).or_default().push(function);
        }
    }
    groups
}

fn roles(groups: &Groups, lines: &Lines) -> Vec<Role> {
    let mut roles = Vec::new();
    // How far the functions so far are known to reach, and whether the last of them may reach further.
    let (mut reach, mut is_open) = (0, false);
    for (&line, group) in groups {
        let is_inner = (is_open || line <= reach) && group.iter().all(|function| is_lambda(&function.name));
        roles.push(if is_inner { Role::Inner } else { Role::Boundary });
        if !is_inner {
            reach = group.iter().filter_map(|function| function.end_line).fold(reach, u32::max);
            is_open = group.iter().any(|function| function.end_line.is_none());
        }
    }
    // A guest leaves its lines to the function before it, so the ranges are settled from the end.
    let (mut lines, mut any_line_ran) = (lines.iter().rev().peekable(), false);
    for ((start, group), role) in groups.iter().zip(&mut roles).rev() {
        while let Some((_, hit)) = lines.next_if(|(line, _)| *line >= start) {
            any_line_ran |= hit;
        }
        match role {
            Role::Boundary if any_ran(group) == any_line_ran => any_line_ran = false,
            Role::Boundary => *role = Role::Guest,
            Role::Inner | Role::Guest => {}
        }
    }
    roles
}

fn any_ran(group: &[&CoveredFunction]) -> bool {
    group.iter().any(|function| function.hit)
}

/// Whether it is the body of a lambda, by the name of its class in gcc's, clang's or Microsoft's spelling.
fn is_lambda(name: &str) -> bool {
    name.match_indices("::operator()").any(|(end, _)| {
        let class = name[..end].rsplit("::").next().unwrap_or_default();
        class.ends_with('}') || class.starts_with("$_") || class.starts_with("<lambda") && class.ends_with('>')
    })
}

fn marked(name: String) -> String {
    if name.contains(LAMBDA_MARK) { name } else { format!("{name} {LAMBDA_MARK})}}") }
}

/// A template that takes a lambda has the mark among its arguments, and would pass for one.
fn unmarked(name: &str) -> String {
    name.replace(LAMBDA_MARK, "{lambda (")
}
