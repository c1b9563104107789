//! Joins the statements that share a line into clauses.

use crate::{Clause, Outline};

/// What the reader found out about one statement, and a statement that it shares a line with.
pub struct Part {
    pub clause: Clause,
    /// An earlier statement of the same clause, or this one itself.
    pub leader: u32,
}

/// The first statement of the clause that `statement` is in.
pub fn first_of(parts: &mut [Part], mut statement: u32) -> u32 {
    loop {
        let leader = parts[statement as usize].leader;
        if leader == statement {
            return statement;
        }
        parts[statement as usize].leader = parts[leader as usize].leader;
        statement = leader;
    }
}

/// Until now each line of `outline` has named one of its statements. From now on it names their clause.
pub fn join(outline: &mut Outline, mut parts: Vec<Part>) {
    for index in 0..parts.len() {
        let first = first_of(&mut parts, index as u32) as usize;
        if first == index {
            outline.statements[index].clause = outline.clauses.len() as u32;
            outline.clauses.push(Clause { statements: index as u32..0, ..Clause::default() });
        }
        outline.statements[index].clause = outline.statements[first].clause;
        let (whole, part) = (&mut outline.clauses[outline.statements[index].clause as usize], &parts[index].clause);
        whole.conditions += part.conditions;
        whole.may_have_fewer |= part.may_have_fewer;
        whole.may_have_more |= part.may_have_more;
        whole.is_parallel_loop |= part.is_parallel_loop;
        whole.computes |= part.computes;
        whole.deletes |= part.deletes;
        whole.statements.end = index as u32 + 1;
    }
    for line in outline.lines.iter_mut().filter(|line| line.clause > 0) {
        line.clause = outline.statements[line.clause as usize - 1].clause + 1;
    }
}
