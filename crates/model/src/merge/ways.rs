//! Unites the branches that several builds made of one line. Compilers order the ways of a branch as they like, so two
//! ways are united only when they are known to be the same.

use std::cmp::Reverse;

use crate::{Branch, Way};

/// The branches of one line, in one build, template instance or inlined copy.
pub struct Build<'a> {
    pub branches: Vec<Branch>,
    /// `None` if the code is optimized, since then even one compiler has no fixed order.
    pub compiler: Option<&'a str>,
}

impl Build<'_> {
    fn shape(&self) -> Vec<usize> {
        self.branches.iter().map(|branch| branch.ways.len()).collect()
    }

    fn layout(&self) -> (Option<&str>, Vec<&[u32]>) {
        (self.compiler, self.branches.iter().map(|branch| &branch.leads_to[..]).collect())
    }

    fn count(&self, wanted: Way) -> usize {
        self.branches.iter().flat_map(|branch| &branch.ways).filter(|&&way| way == wanted).count()
    }
}

/// Builds with different numbers of branches or ways each count on their own. Of those with the same numbers whose ways
/// cannot be matched, the one that took the most stands for all.
pub fn unite_builds(mut builds: Vec<Build>) -> Vec<Branch> {
    if let [only] = &mut builds[..] {
        return std::mem::take(&mut only.branches);
    }
    builds.sort_by(|a, b| (a.shape(), a.layout(), &a.branches).cmp(&(b.shape(), b.layout(), &b.branches)));
    builds.dedup_by(|next, kept| {
        let is_same = next.compiler.is_some() && (next.shape(), next.layout()) == (kept.shape(), kept.layout());
        if is_same {
            unite_in_order(&mut kept.branches, &next.branches);
        }
        is_same
    });
    builds.sort_by_cached_key(|it| (it.shape(), Reverse((it.count(Way::Taken), it.count(Way::Unmeasured)))));
    builds.dedup_by(|next, kept| {
        let is_same = next.shape() == kept.shape();
        let is_plain = next.compiler.is_some() && kept.compiler.is_some();
        let matched = kept.branches.iter().zip(&next.branches).map(|(own, other)| in_order_of(own, other, is_plain));
        if let Some(matched) = matched.collect::<Option<Vec<Branch>>>().filter(|_| is_same) {
            unite_in_order(&mut kept.branches, &matched);
        }
        is_same
    });
    builds.into_iter().flat_map(|build| build.branches).collect()
}

pub(super) fn unite_in_order(united: &mut [Branch], of_same_layout: &[Branch]) {
    for (branch, other) in united.iter_mut().zip(of_same_layout) {
        branch.ways.iter_mut().zip(&other.ways).for_each(|(way, &other)| *way = other.max(*way));
    }
}

/// The ways of `other`, matched with those of `own` by the lines that they lead to. In unoptimized code, which
/// `is_plain`, one way may be matched by being the only one left.
fn in_order_of(own: &Branch, other: &Branch, is_plain: bool) -> Option<Branch> {
    let position = |branch: &Branch, line: u32| {
        let mut positions = (0..branch.ways.len()).filter(|&at| line != 0 && branch.leads_to.get(at) == Some(&line));
        positions.next().filter(|_| positions.next().is_none())
    };
    let partner = |at: usize| own.leads_to.get(at).and_then(|&line| position(own, line).and(position(other, line)));
    let partners = Vec::from_iter((0..own.ways.len()).map(partner));
    let is_one_left = is_plain && partners.iter().filter(|partner| partner.is_none()).count() == 1;
    let leftover = (0..other.ways.len()).find(|&at| is_one_left && !partners.contains(&Some(at)));
    let ways = partners.iter().map(|partner| Some(other.ways[partner.or(leftover)?]));
    Some(Branch { ways: ways.collect::<Option<_>>()?, ..Branch::default() })
}

#[cfg(test)]
mod tests {
    use Way::*;

    use super::*;

    /// Each with the line that it leads to.
    type Ways = [(u32, Way); 2];

    fn united(builds: [(Option<&str>, Ways); 2]) -> usize {
        let build = |(compiler, ways): (_, Ways)| {
            let (leads_to, ways) = ways.into_iter().unzip();
            Build { compiler, branches: vec![Branch { line: 1, index: 0, ways, leads_to }] }
        };
        let branches = unite_builds(builds.map(build).into());
        assert_eq!(branches.len(), 1);
        Build { branches, compiler: None }.count(Taken)
    }

    #[test]
    fn ways_are_matched_by_where_they_lead() {
        let gcc = (Some("gcc"), [(2, Taken), (3, NotTaken)]);
        assert_eq!(united([gcc, (Some("clang"), [(3, NotTaken), (2, Taken)])]), 1);
        assert_eq!(united([gcc, (Some("clang"), [(3, Taken), (2, NotTaken)])]), 2);
        assert_eq!(united([gcc, (Some("clang"), [(4, Taken), (2, NotTaken)])]), 2);
        assert_eq!(united([gcc, (None, [(4, Taken), (2, NotTaken)])]), 1);
    }

    #[test]
    fn ways_within_one_line_are_matched_only_for_one_compiler_without_optimization() {
        let both = |a, b| united([(a, [(1, Taken), (1, NotTaken)]), (b, [(1, NotTaken), (1, Taken)])]);
        assert_eq!([both(Some("gcc"), Some("gcc")), both(Some("gcc"), Some("clang")), both(None, None)], [2, 1, 1]);
    }
}
