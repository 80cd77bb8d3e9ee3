//! Orders inner joins so that the rows between them are few.
//!
//! Every bushy order of a few relations is costed. Many relations are joined greedily, smallest result first.

use std::rc::Rc;
use std::sync::Arc;

use covey_sql::error::Result;
use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{BinaryExpr, Expr, Join, LogicalPlan, Operator};
use itertools::Itertools;

use crate::plan::expr::columns_in;
use crate::plan::predicate::reads_only;
use crate::plan::{Estimator, JoinCondition, build};

const MAX_EXHAUSTIVE: usize = 10;

/// A set of relations, one to a bit.
type Set = u128;

/// The columns of the result may come in another order.
pub(super) fn reorder(estimator: &Estimator, plan: LogicalPlan) -> Result<LogicalPlan> {
    match plan {
        LogicalPlan::Join(join) if join.join_type == JoinType::Inner => {
            let (mut relations, mut tests) = (Vec::new(), Vec::new());
            flatten(join, &mut relations, &mut tests, &mut 2);
            let relations = relations
                .into_iter()
                .map(|relation| reorder(estimator, relation))
                .collect::<Result<_>>()?;
            Graph::new(estimator, relations, tests)?.best_plan()
        }
        LogicalPlan::Join(join) if let Some(sunk) = sink_semi_join(estimator, &join)? => {
            reorder(estimator, sunk)
        }
        other => Ok(other
            .map_children(|input| Ok(Transformed::yes(reorder(estimator, input)?)))?
            .data),
    }
}

/// Moves a semi-join that drops many rows below the inner join that it follows.
fn sink_semi_join(estimator: &Estimator, semi: &Join) -> Result<Option<LogicalPlan>> {
    let (
        JoinType::LeftSemi,
        LogicalPlan::Join(
            inner @ Join {
                join_type: JoinType::Inner,
                ..
            },
        ),
    ) = (semi.join_type, &*semi.left)
    else {
        return Ok(None);
    };
    let tests = JoinCondition::tests(semi);
    let read: Vec<_> = tests
        .iter()
        .flat_map(columns_in)
        .filter(|name| build::has_column(&semi.left, name))
        .collect();
    let is_enough = |side: &LogicalPlan| read.iter().all(|name| build::has_column(side, name));
    let (near, far) = if is_enough(&inner.left) {
        (&inner.left, &inner.right)
    } else {
        (&inner.right, &inner.left)
    };
    if !is_enough(near)
        || estimator.rows(&LogicalPlan::Join(semi.clone())) > estimator.rows(&semi.left) / 2.0
    {
        return Ok(None);
    }
    let mut reduced = build::join(
        near.as_ref().clone(),
        semi.right.as_ref().clone(),
        JoinType::LeftSemi,
        tests,
    )?;
    if let LogicalPlan::Join(join) = &reduced {
        reduced = sink_semi_join(estimator, join)?.unwrap_or(reduced);
    }
    build::join(
        reduced,
        far.as_ref().clone(),
        JoinType::Inner,
        JoinCondition::tests(inner),
    )
    .map(Some)
}

fn flatten(
    join: Join,
    relations: &mut Vec<LogicalPlan>,
    tests: &mut Vec<Expr>,
    relation_count: &mut u32,
) {
    tests.extend(JoinCondition::tests(&join));
    for side in [join.left, join.right] {
        match Arc::unwrap_or_clone(side) {
            LogicalPlan::Join(join)
                if join.join_type == JoinType::Inner && *relation_count < Set::BITS =>
            {
                *relation_count += 1;
                flatten(join, relations, tests, relation_count);
            }
            other => relations.push(other),
        }
    }
}

struct Graph<'a> {
    estimator: &'a Estimator,
    relations: Vec<LogicalPlan>,
    /// Values that are all equal, each with its relation, and those of the largest tables first.
    classes: Vec<Vec<(Set, Expr)>>,
    /// Other tests, each with the relations that it reads and the share of rows that pass.
    tests: Vec<(Set, Expr, f64)>,
    /// The relations of each class and test.
    links: Vec<Set>,
}

struct Tree {
    set: Set,
    rows: f64,
    cost: f64,
    sides: Option<(Rc<Tree>, Rc<Tree>)>,
}

impl<'a> Graph<'a> {
    fn new(
        estimator: &'a Estimator,
        mut relations: Vec<LogicalPlan>,
        all_tests: Vec<Expr>,
    ) -> Result<Self> {
        let everything = Set::MAX >> (Set::BITS as usize - relations.len());
        let (mut classes, mut tests) = (Vec::<Vec<(Set, Expr)>>::new(), Vec::new());
        for test in all_tests {
            let member = |value: &Expr| {
                Some((
                    1 << relations
                        .iter()
                        .position(|relation| reads_only(value, relation))?,
                    value.clone(),
                ))
            };
            if let Expr::BinaryExpr(BinaryExpr {
                left,
                op: Operator::Eq,
                right,
            }) = &test
                && let Some(pair) = member(left)
                    .zip(member(right))
                    .filter(|(left, right)| left.0 != right.0)
            {
                let pair = [pair.0, pair.1];
                let met: Vec<_> = classes
                    .extract_if(.., |class| class.iter().any(|member| pair.contains(member)))
                    .flatten()
                    .collect();
                classes.push(met.into_iter().chain(pair).unique().collect());
                continue;
            }
            let columns = columns_in(&test);
            let read = relations
                .iter()
                .positions(|relation| columns.iter().any(|name| build::has_column(relation, name)));
            let set: Set = read.fold(0, |set, position| set | 1 << position);
            match set.count_ones() {
                0 => tests.push((everything, test, 1.0)),
                1 => restrict(&mut relations, set, test)?,
                _ => tests.push((set, test.clone(), estimator.share(&test))),
            }
        }
        for class in &mut classes {
            class.sort_by(|a, b| {
                estimator
                    .table_rows(&b.1)
                    .total_cmp(&estimator.table_rows(&a.1))
            });
            // A join uses one member from each side, so two in one relation need a test of their own.
            for (position, (set, value)) in class.iter().enumerate() {
                if let Some((_, earlier)) = class[..position].iter().find(|(other, _)| other == set)
                {
                    restrict(&mut relations, *set, earlier.clone().eq(value.clone()))?;
                }
            }
        }
        let class_sets = classes
            .iter()
            .map(|class| class.iter().fold(0, |all, (set, _)| all | set));
        let links = class_sets
            .chain(
                tests
                    .iter()
                    .map(|(set, ..)| *set)
                    .filter(|set| set.count_ones() == 2),
            )
            .collect();
        Ok(Self {
            estimator,
            relations,
            classes,
            tests,
            links,
        })
    }

    fn is_linked(&self, left: Set, right: Set) -> bool {
        self.links
            .iter()
            .any(|link| link & left != 0 && link & right != 0)
    }

    fn keys(&self, left: Set, right: Set) -> Vec<(&Expr, &Expr)> {
        fn within(class: &[(Set, Expr)], side: Set) -> Option<&Expr> {
            class
                .iter()
                .find(|(set, _)| set & side != 0)
                .map(|(_, value)| value)
        }
        self.classes
            .iter()
            .filter_map(|class| within(class, left).zip(within(class, right)))
            .collect()
    }

    /// The tests that this join is the first to have all the relations of.
    fn tests(&self, left: Set, right: Set) -> impl Iterator<Item = &(Set, Expr, f64)> {
        self.tests.iter().filter(move |(set, ..)| {
            set & !(left | right) == 0 && set & !left != 0 && set & !right != 0
        })
    }

    fn rows(&self, left: &Tree, right: &Tree) -> f64 {
        let key_share =
            self.estimator
                .key_share(&self.keys(left.set, right.set), left.rows, right.rows);
        let share: f64 = self
            .tests(left.set, right.set)
            .map(|(.., share)| share)
            .product();
        (left.rows * right.rows * key_share * share).clamp(1.0, 1e100)
    }

    fn best_plan(self) -> Result<LogicalPlan> {
        let leaf = |(position, relation): (usize, &LogicalPlan)| {
            Rc::new(Tree {
                set: 1 << position,
                rows: self.estimator.rows(relation),
                cost: 0.0,
                sides: None,
            })
        };
        let mut trees: Vec<Rc<Tree>> = self.relations.iter().enumerate().map(leaf).collect();
        loop {
            if trees.len() <= MAX_EXHAUSTIVE
                && let Some(best) = self.cheapest(&trees)
            {
                return self.plan(&best);
            }
            // Too many to try every order, or some are linked to no other.
            let pairs = || {
                (0..trees.len())
                    .tuple_combinations()
                    .map(|(a, b)| (self.rows(&trees[a], &trees[b]), a, b))
            };
            let linked = (0..trees.len())
                .tuple_combinations()
                .filter(|&(a, b)| self.is_linked(trees[a].set, trees[b].set));
            let smallest = |a: &(f64, usize, usize), b: &(f64, usize, usize)| a.0.total_cmp(&b.0);
            let next = linked
                .map(|(a, b)| (self.rows(&trees[a], &trees[b]), a, b))
                .min_by(smallest)
                .or_else(|| pairs().min_by(smallest));
            let Some((rows, a, b)) = next else {
                return self.plan(&trees[0]);
            };
            let right = trees.remove(b);
            trees[a] = Rc::new(joined(&trees[a], &right, rows));
        }
    }

    /// The cheapest way to join all of these with no cross product, if there is one.
    fn cheapest(&self, parts: &[Rc<Tree>]) -> Option<Rc<Tree>> {
        let mut best: Vec<Option<Rc<Tree>>> = vec![None; 1 << parts.len()];
        for subset in 1..best.len() {
            if subset.is_power_of_two() {
                best[subset] = Some(parts[subset.trailing_zeros() as usize].clone());
                continue;
            }
            let mut cheapest: Option<Tree> = None;
            let halves =
                std::iter::successors(Some(subset), |half| Some((half - 1) & subset)).skip(1);
            for half in halves.take_while(|&half| half > subset ^ half) {
                if let (Some(left), Some(right)) = (&best[half], &best[subset ^ half])
                    && self.is_linked(left.set, right.set)
                {
                    let tree = joined(
                        left,
                        right,
                        cheapest
                            .as_ref()
                            .map_or_else(|| self.rows(left, right), |tree| tree.rows),
                    );
                    cheapest = cheapest
                        .filter(|cheapest| cheapest.cost <= tree.cost)
                        .or(Some(tree));
                }
            }
            best[subset] = cheapest.map(Rc::new);
        }
        best.pop()?
    }

    fn plan(&self, tree: &Tree) -> Result<LogicalPlan> {
        let Some((left, right)) = &tree.sides else {
            return Ok(self.relations[tree.set.trailing_zeros() as usize].clone());
        };
        let keys = self
            .keys(left.set, right.set)
            .into_iter()
            .map(|(left, right)| left.clone().eq(right.clone()));
        let tests = keys
            .chain(
                self.tests(left.set, right.set)
                    .map(|(_, test, _)| test.clone()),
            )
            .collect();
        build::join(self.plan(left)?, self.plan(right)?, JoinType::Inner, tests)
    }
}

fn restrict(relations: &mut [LogicalPlan], set: Set, test: Expr) -> Result<()> {
    let relation = &mut relations[set.trailing_zeros() as usize];
    *relation = build::filter(std::mem::take(relation), vec![test])?;
    Ok(())
}

/// The smaller side is put in a hash table, and may have to cross the network. The larger only probes it.
fn joined(left: &Rc<Tree>, right: &Rc<Tree>, rows: f64) -> Tree {
    let cost = left.cost
        + right.cost
        + rows
        + 2.0 * left.rows.min(right.rows)
        + 0.25 * left.rows.max(right.rows);
    Tree {
        set: left.set | right.set,
        rows,
        cost,
        sides: Some((left.clone(), right.clone())),
    }
}
