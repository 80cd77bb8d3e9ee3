//! Orders inner joins so that the rows between them are few.
//!
//! Every bushy order of a few relations is costed. Many relations are joined greedily, the
//! smallest result first.

use std::rc::Rc;
use std::sync::Arc;

use covey_sql::error::Result;
use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{BinaryExpr, Expr, Join, LogicalPlan, Operator};
use itertools::Itertools;

use crate::plan::expr::columns_in;
use crate::plan::{Estimator, JoinCondition, JoinKey, build, reads_only};

/// Every order is costed for up to this many relations.
const MAX_EXHAUSTIVE_RELATIONS: usize = 10;
/// A semi-join is pushed below an inner join if it keeps at most this fraction of the rows.
const MAX_PUSHED_SEMI_JOIN_SELECTIVITY: f64 = 0.5;
/// A row of the smaller input is put in a hash table, and may have to cross the network.
const BUILD_ROW_COST: f64 = 2.0;
/// A row of the larger input only probes that table. The unit of cost is one row of the result.
const PROBE_ROW_COST: f64 = 0.25;

/// A set of relations, with one bit for each.
type RelationSet = u128;

/// Reorders a plan's joins. The columns of the result may come in another order.
pub(super) fn reorder_joins(plan: LogicalPlan) -> Result<LogicalPlan> {
    reorder(&Estimator::of(&plan), plan)
}

#[recursive::recursive]
fn reorder(estimator: &Estimator, plan: LogicalPlan) -> Result<LogicalPlan> {
    match plan {
        LogicalPlan::Join(join) if join.join_type == JoinType::Inner => {
            let mut flattened = FlattenedJoins::default();
            flattened.add(join);
            let relations = flattened
                .relations
                .into_iter()
                .map(|relation| reorder(estimator, relation))
                .try_collect()?;
            JoinGraph::new(estimator, relations, flattened.predicates)?.best_plan()
        }
        LogicalPlan::Join(join) if let Some(pushed) = push_down_semi_join(estimator, &join)? => {
            reorder(estimator, pushed)
        }
        other => {
            let reordered =
                other.map_children(|input| Ok(Transformed::yes(reorder(estimator, input)?)))?;
            Ok(reordered.data)
        }
    }
}

/// Moves a semi-join that drops many rows below the inner join that it follows.
fn push_down_semi_join(estimator: &Estimator, semi: &Join) -> Result<Option<LogicalPlan>> {
    let LogicalPlan::Join(inner) = &*semi.left else {
        return Ok(None);
    };
    if semi.join_type != JoinType::LeftSemi || inner.join_type != JoinType::Inner {
        return Ok(None);
    }
    let predicates = JoinCondition::predicates(semi);
    let mut columns = predicates.iter().flat_map(columns_in).collect_vec();
    columns.retain(|name| build::has_column(&semi.left, name));
    let (target, other) = if build::has_columns(&inner.left, &columns) {
        (&inner.left, &inner.right)
    } else if build::has_columns(&inner.right, &columns) {
        (&inner.right, &inner.left)
    } else {
        return Ok(None);
    };
    if estimator.join_rows(semi) > estimator.rows(&semi.left) * MAX_PUSHED_SEMI_JOIN_SELECTIVITY {
        return Ok(None);
    }

    let target = target.as_ref().clone();
    let subquery = semi.right.as_ref().clone();
    let mut reduced = build::join(target, subquery, JoinType::LeftSemi, predicates)?;
    if let LogicalPlan::Join(join) = &reduced
        && let Some(pushed_further) = push_down_semi_join(estimator, join)?
    {
        reduced = pushed_further;
    }
    let predicates = JoinCondition::predicates(inner);
    build::join(reduced, other.as_ref().clone(), JoinType::Inner, predicates).map(Some)
}

/// The inputs and the predicates of a tree of inner joins.
#[derive(Default)]
struct FlattenedJoins {
    relations: Vec<LogicalPlan>,
    predicates: Vec<Expr>,
    join_count: u32,
}

impl FlattenedJoins {
    fn add(&mut self, join: Join) {
        self.join_count += 1;
        self.predicates.extend(JoinCondition::predicates(&join));
        for input in [join.left, join.right] {
            // There is one more relation than there are joins, and each relation needs a bit.
            let has_room = self.join_count + 1 < RelationSet::BITS;
            match Arc::unwrap_or_clone(input) {
                LogicalPlan::Join(join) if join.join_type == JoinType::Inner && has_room => {
                    self.add(join);
                }
                relation => self.relations.push(relation),
            }
        }
    }
}

/// A value of one relation, in a class of values that are all equal.
#[derive(Clone, PartialEq, Eq, Hash)]
struct ClassMember {
    relation: RelationSet,
    value: Expr,
}

/// A predicate on several relations that is not a plain equality between two.
struct ResidualPredicate {
    relations: RelationSet,
    predicate: Expr,
    selectivity: f64,
}

/// One order in which to join some of the relations.
struct JoinTree {
    relations: RelationSet,
    rows: f64,
    cost: f64,
    /// A tree of one relation has no inputs.
    inputs: Option<[Rc<JoinTree>; 2]>,
}

impl JoinTree {
    fn joining(left: &Rc<Self>, right: &Rc<Self>, rows: f64) -> Self {
        let build_cost = BUILD_ROW_COST * left.rows.min(right.rows);
        let probe_cost = PROBE_ROW_COST * left.rows.max(right.rows);
        Self {
            relations: left.relations | right.relations,
            rows,
            cost: left.cost + right.cost + rows + build_cost + probe_cost,
            inputs: Some([left.clone(), right.clone()]),
        }
    }
}

/// A join of the trees at two indexes, of which `left` is the lower.
struct Candidate {
    left: usize,
    right: usize,
    rows: f64,
}

struct JoinGraph<'a> {
    estimator: &'a Estimator,
    relations: Vec<LogicalPlan>,
    /// Each class has the values of the largest tables first.
    equivalence_classes: Vec<Vec<ClassMember>>,
    residual_predicates: Vec<ResidualPredicate>,
    /// Each edge has the relations of one class, or the two relations of one residual predicate.
    edges: Vec<RelationSet>,
}

impl<'a> JoinGraph<'a> {
    fn new(
        estimator: &'a Estimator,
        relations: Vec<LogicalPlan>,
        predicates: Vec<Expr>,
    ) -> Result<Self> {
        let mut graph = Self {
            estimator,
            relations,
            equivalence_classes: Vec::new(),
            residual_predicates: Vec::new(),
            edges: Vec::new(),
        };
        for predicate in predicates {
            match graph.equated_members(&predicate) {
                Some(members) => graph.add_equality(members),
                None => graph.add_residual(predicate)?,
            }
        }
        for class in std::mem::take(&mut graph.equivalence_classes) {
            graph.finish_class(class)?;
        }
        Ok(graph)
    }

    /// Returns the two sides of a predicate that equates values of two different relations.
    fn equated_members(&self, predicate: &Expr) -> Option<[ClassMember; 2]> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = predicate else {
            return None;
        };
        if *op != Operator::Eq {
            return None;
        }
        let left = self.member(left)?;
        let right = self.member(right)?;
        (left.relation != right.relation).then_some([left, right])
    }

    fn member(&self, value: &Expr) -> Option<ClassMember> {
        let mut relations = self.relations.iter();
        let index = relations.position(|relation| reads_only(value, relation))?;
        Some(ClassMember {
            relation: 1 << index,
            value: value.clone(),
        })
    }

    /// Merges the classes of two values that are equal.
    fn add_equality(&mut self, pair: [ClassMember; 2]) {
        let has_either = |class: &mut Vec<_>| class.iter().any(|member| pair.contains(member));
        let classes = self.equivalence_classes.extract_if(.., has_either);
        let members = classes.flatten().collect_vec();
        let merged = members.into_iter().chain(pair).unique().collect();
        self.equivalence_classes.push(merged);
    }

    fn add_residual(&mut self, predicate: Expr) -> Result<()> {
        let columns = columns_in(&predicate);
        let mut relations: RelationSet = 0;
        for (index, relation) in self.relations.iter().enumerate() {
            if columns.iter().any(|name| build::has_column(relation, name)) {
                relations |= 1 << index;
            }
        }
        if relations.count_ones() == 1 {
            return self.filter_relation(relations, predicate);
        }
        let mut selectivity = 1.0;
        if relations == 0 {
            // A predicate that reads no column is left to the last join.
            relations = RelationSet::MAX >> (RelationSet::BITS as usize - self.relations.len());
        } else {
            selectivity = self.estimator.selectivity(&predicate);
        }
        if relations.count_ones() == 2 {
            self.edges.push(relations);
        }
        self.residual_predicates.push(ResidualPredicate {
            relations,
            predicate,
            selectivity,
        });
        Ok(())
    }

    /// Orders a class that has all its members, and adds its edge.
    fn finish_class(&mut self, mut class: Vec<ClassMember>) -> Result<()> {
        let table_rows = |member: &ClassMember| self.estimator.table_rows(&member.value);
        class.sort_by(|a, b| table_rows(b).total_cmp(&table_rows(a)));
        let mut edge = 0;
        for (index, member) in class.iter().enumerate() {
            edge |= member.relation;
            // A join uses one member from each input, so two of one relation need a filter.
            let mut earlier = class[..index].iter();
            if let Some(earlier) = earlier.find(|earlier| earlier.relation == member.relation) {
                let predicate = earlier.value.clone().eq(member.value.clone());
                self.filter_relation(member.relation, predicate)?;
            }
        }
        self.edges.push(edge);
        self.equivalence_classes.push(class);
        Ok(())
    }

    fn filter_relation(&mut self, relation: RelationSet, predicate: Expr) -> Result<()> {
        let relation = &mut self.relations[relation.trailing_zeros() as usize];
        *relation = build::filter(std::mem::take(relation), vec![predicate])?;
        Ok(())
    }

    fn are_connected(&self, left: &JoinTree, right: &JoinTree) -> bool {
        let mut edges = self.edges.iter();
        edges.any(|edge| edge & left.relations != 0 && edge & right.relations != 0)
    }

    fn keys_between(&self, left: &JoinTree, right: &JoinTree) -> Vec<JoinKey<'_>> {
        let mut keys = Vec::new();
        for class in &self.equivalence_classes {
            let value_in = |tree: &JoinTree| {
                let mut members = class.iter();
                let member = members.find(|member| member.relation & tree.relations != 0)?;
                Some(&member.value)
            };
            if let Some(left) = value_in(left)
                && let Some(right) = value_in(right)
            {
                keys.push(JoinKey { left, right });
            }
        }
        keys
    }

    /// Returns the predicates whose relations are first all together in the join of two sets.
    fn residuals_between(
        &self,
        left: RelationSet,
        right: RelationSet,
    ) -> impl Iterator<Item = &ResidualPredicate> {
        self.residual_predicates.iter().filter(move |residual| {
            let is_within = |set: RelationSet| residual.relations & !set == 0;
            is_within(left | right) && !is_within(left) && !is_within(right)
        })
    }

    fn join_rows(&self, left: &JoinTree, right: &JoinTree) -> f64 {
        let keys = self.keys_between(left, right);
        let key_selectivity = self.estimator.key_selectivity(&keys, left.rows, right.rows);
        let residuals = self.residuals_between(left.relations, right.relations);
        let residual_selectivity: f64 = residuals.map(|residual| residual.selectivity).product();
        Estimator::clamped(left.rows * right.rows * key_selectivity * residual_selectivity)
    }

    fn best_plan(self) -> Result<LogicalPlan> {
        let mut trees = Vec::new();
        for (index, relation) in self.relations.iter().enumerate() {
            trees.push(Rc::new(JoinTree {
                relations: 1 << index,
                rows: self.estimator.rows(relation),
                cost: 0.0,
                inputs: None,
            }));
        }
        loop {
            if trees.len() <= MAX_EXHAUSTIVE_RELATIONS
                && let Some(best) = self.cheapest_tree(&trees)
            {
                return self.plan_of(&best);
            }
            // There are too many trees to try every order, or some are connected to no other.
            let Some(next) = self.smallest_join(&trees) else {
                return self.plan_of(&trees[0]);
            };
            let right = trees.remove(next.right);
            trees[next.left] = Rc::new(JoinTree::joining(&trees[next.left], &right, next.rows));
        }
    }

    /// Finds the two trees whose join has the fewest rows. A cross product is the last resort.
    fn smallest_join(&self, trees: &[Rc<JoinTree>]) -> Option<Candidate> {
        let mut pairs: Vec<(usize, usize)> = (0..trees.len()).tuple_combinations().collect();
        let is_connected =
            |&(left, right): &(usize, usize)| self.are_connected(&trees[left], &trees[right]);
        if pairs.iter().any(is_connected) {
            pairs.retain(is_connected);
        }
        let candidates = pairs.into_iter().map(|(left, right)| Candidate {
            left,
            right,
            rows: self.join_rows(&trees[left], &trees[right]),
        });
        candidates.min_by(|a, b| a.rows.total_cmp(&b.rows))
    }

    /// Finds the cheapest way to join all the trees with no cross product, by dynamic programming
    /// over their subsets. A subset has one bit for each tree.
    fn cheapest_tree(&self, trees: &[Rc<JoinTree>]) -> Option<Rc<JoinTree>> {
        let mut best_by_subset = vec![None; 1 << trees.len()];
        for subset in 1..best_by_subset.len() {
            best_by_subset[subset] = if subset.is_power_of_two() {
                Some(trees[subset.trailing_zeros() as usize].clone())
            } else {
                self.cheapest_split(subset, &best_by_subset).map(Rc::new)
            };
        }
        best_by_subset.pop()?
    }

    /// Finds the cheapest join of two parts of a subset, given the best tree of each smaller one.
    fn cheapest_split(
        &self,
        subset: usize,
        best_by_subset: &[Option<Rc<JoinTree>>],
    ) -> Option<JoinTree> {
        let mut cheapest: Option<JoinTree> = None;
        // The parts come in falling order, and each split is met once before they pass their rest.
        let mut part = (subset - 1) & subset;
        while part > subset ^ part {
            if let Some(left) = &best_by_subset[part]
                && let Some(right) = &best_by_subset[subset ^ part]
                && self.are_connected(left, right)
            {
                // Every split gives the same rows, so they are estimated once.
                let rows = match &cheapest {
                    Some(tree) => tree.rows,
                    None => self.join_rows(left, right),
                };
                let tree = JoinTree::joining(left, right, rows);
                if cheapest.as_ref().is_none_or(|best| tree.cost < best.cost) {
                    cheapest = Some(tree);
                }
            }
            part = (part - 1) & subset;
        }
        cheapest
    }

    fn plan_of(&self, tree: &JoinTree) -> Result<LogicalPlan> {
        let Some([left, right]) = &tree.inputs else {
            return Ok(self.relations[tree.relations.trailing_zeros() as usize].clone());
        };
        let mut predicates = Vec::new();
        for key in self.keys_between(left, right) {
            predicates.push(key.left.clone().eq(key.right.clone()));
        }
        for residual in self.residuals_between(left.relations, right.relations) {
            predicates.push(residual.predicate.clone());
        }
        let left = self.plan_of(left)?;
        let right = self.plan_of(right)?;
        build::join(left, right, JoinType::Inner, predicates)
    }
}
