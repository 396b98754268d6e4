//! The points in a program at which a fault can be put, and which of them are tried.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::faults::{At, FAULTS, Row};
use crate::text::counted;

const MOST_IN_A_ROUND: usize = 200;
const LONGEST_NAME: usize = 64;
pub const SAMPLING: &str =
    "the first, the middle and the last point of each shape, and at most 200 for a kind of fault";

/// A sequence of commands with immediate repeats left out, as a node of [`Shapes`].
pub type Shape = usize;

/// A tree in which shapes share their beginnings, so that a long transaction takes room in proportion to its length.
pub struct Shapes(Vec<Node>);

#[derive(Default)]
struct Node {
    parent: Shape,
    last: String,
    length: usize,
    children: BTreeMap<String, Shape>,
}

/// A kind of point and its shape: a transaction's statements so far, or one write.
pub type Site = (At, Shape);

/// How often each came up.
pub type Sites = HashMap<Site, u32>;

#[derive(Clone)]
pub struct Target {
    pub row: &'static Row,
    pub site: Site,
    /// Counts from 1.
    pub occurrence: u32,
    pub name: String,
}

impl Default for Shapes {
    fn default() -> Self {
        Self(vec![Node::default()])
    }
}

impl Shapes {
    pub const EMPTY: Shape = 0;

    pub fn after(&mut self, shape: Shape, command: String) -> Shape {
        let (next, node) = (self.0.len(), &mut self.0[shape]);
        if node.last == command {
            return shape;
        }
        let (child, length) = (*node.children.entry(command.clone()).or_insert(next), node.length + 1);
        self.0.extend((child == next).then(|| Node {
            parent: shape,
            last: command,
            length,
            children: BTreeMap::new(),
        }));
        child
    }

    pub fn last(&self, shape: Shape) -> &str {
        &self.0[shape].last
    }

    /// Each shape's place when they are sorted like words in a dictionary.
    fn ranks(&self) -> Vec<usize> {
        let (mut ranks, mut waiting, mut next) = (vec![0; self.0.len()], vec![Self::EMPTY], 0..);
        while let Some(shape) = waiting.pop() {
            ranks[shape] = next.next().unwrap_or_default();
            waiting.extend(self.0[shape].children.values().rev());
        }
        ranks
    }

    /// The commands, or as many of the last ones as fit in `room`.
    fn listed(&self, shape: Shape, room: usize) -> String {
        let (mut used, length) = (0, self.0[shape].length);
        let nodes = std::iter::successors(Some(&self.0[shape]), |node| Some(&self.0[node.parent])).take(length);
        let fitting = nodes.map(|node| node.last.as_str()).take_while_inclusive(|last| {
            used += last.len() + 2;
            used + last.len() <= room
        });
        let fitting = fitting.collect_vec();
        match length - fitting.len() {
            0 => fitting.iter().rev().join(", "),
            more => format!("{} and {}", counted(more as u64, "command"), fitting.iter().rev().join(", ")),
        }
    }

    pub fn name(&self, (at, shape): Site) -> String {
        let Node { parent, last, .. } = &self.0[shape];
        match at {
            At::Statement if *parent != Self::EMPTY => {
                format!("{last} after {}", self.listed(*parent, LONGEST_NAME.saturating_sub(last.len() + 7)))
            }
            At::Statement | At::Write => last.clone(),
            At::Commit => format!("commit of {}", self.listed(shape, LONGEST_NAME - 10)),
            At::End => "the end".to_owned(),
        }
    }
}

/// The points that both clean runs had. A program's own threads may conflict and retry, or batch their work differently.
pub fn common(first: &Sites, second: &Sites) -> Sites {
    first.iter().filter_map(|(site, times)| Some((*site, *times.min(second.get(site)?)))).collect()
}

/// The trials of every fault, so that the same program gets the same numbers whichever are asked for.
pub fn plan(sites: &Sites, shapes: &Shapes) -> Vec<Target> {
    let ranks = shapes.ranks();
    let mut sites: Vec<(Site, u32)> =
        sites.iter().map(|(site, of)| (*site, *of)).chain([((At::End, Shapes::EMPTY), 1)]).collect();
    sites.sort_by_key(|((at, shape), _)| (*at, ranks[*shape]));
    let mut planned = Vec::new();
    for rows in FAULTS.chunk_by(|a, b| a.round == b.round) {
        let mut round = Vec::new();
        for &(site, of) in &sites {
            for occurrence in [1, of.div_ceil(2), of].into_iter().dedup() {
                round.extend(rows.iter().filter(|row| row.at.contains(&site.0)).map(|row| (row, site, occurrence, of)));
            }
        }
        if round.len() > MOST_IN_A_ROUND {
            // Every shape gets its first point before any gets a second, and commits matter most.
            round.sort_by_key(|(_, site, occurrence, _)| (*occurrence > 1, site.0 == At::Statement));
            round.truncate(MOST_IN_A_ROUND);
        }
        planned.extend(round);
    }
    let alike = planned.iter().map(|(_, site, ..)| *site).unique().into_group_map_by(|site| shapes.name(*site));
    let target = |(row, site, occurrence, of)| {
        let mut name = shapes.name(site);
        // A write outside a transaction reads like the first of one, and long shapes differ where they are cut.
        match alike[&name].iter().position(|other| *other == site) {
            Some(1..) if site.0 == At::Write => name += " outside a transaction",
            Some(index @ 1..) => name += &format!(", shape {}", index + 1),
            _ => {}
        }
        Target { row, site, occurrence, name: if of == 1 { name } else { format!("{name} ({occurrence} of {of})") } }
    };
    planned.into_iter().map(target).collect()
}

/// How many trials a fault would have without sampling.
pub fn possible(sites: &Sites, row: &Row) -> usize {
    let points = sites.iter().filter(|((at, _), _)| row.at.contains(at)).map(|(_, count)| *count as usize);
    points.sum::<usize>() + usize::from(row.at.contains(&At::End))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_of_one_shape_are_sampled_and_later_faults_come_after_the_first_five() {
        let mut shapes = Shapes::default();
        let insert = shapes.after(Shapes::EMPTY, "insert a.b".into());
        let targets = plan(&Sites::from([((At::Write, insert), 9), ((At::Commit, insert), 1)]), &shapes);
        let said = targets.iter().take(8).map(|it| format!("{} {}", it.row.fault, it.occurrence)).join(", ");
        let first = "lost-commit 1, lost-commit-reply 1, commit-timeout 1, lost-write-reply 1, lost-write-reply 5";
        assert_eq!(said, format!("{first}, lost-write-reply 9, aborted-commit 1, lost-write 1"));
    }

    #[test]
    fn at_the_limit_every_shape_keeps_its_first_point() {
        let mut shapes = Shapes::default();
        let sites = (0..150).map(|number| ((At::Write, shapes.after(Shapes::EMPTY, number.to_string())), 3)).collect();
        let first_round = plan(&sites, &shapes).into_iter().filter(|target| target.row.round == 0).collect_vec();
        assert_eq!(
            (first_round.len(), first_round.iter().filter(|it| it.occurrence == 1).count()),
            (MOST_IN_A_ROUND, 150)
        );
    }

    #[test]
    fn points_that_differ_look_different_however_long_their_transactions() {
        let (mut shapes, mut sites) = (Shapes::default(), Sites::new());
        for first in ["find app.a", "find app.b"] {
            let mut shape = shapes.after(Shapes::EMPTY, first.into());
            for number in 0..40 {
                shape = shapes.after(shape, format!("insert app.c{}", number % 2));
                sites.insert((At::Statement, shape), 1);
            }
        }
        let names = plan(&sites, &shapes).into_iter().map(|target| target.name).collect_vec();
        assert!(names.iter().all_unique() && names.iter().all(|name| name.len() < 90), "{names:?}");
    }
}
