//! Visits all the parts of an expression or a query.

use super::{
    Call, Distinct, Expr, FrameBound, FromItem, GroupingElement, JoinCondition, Over, Query,
    QueryBody, Select, SelectItem, SortKey, Subscript, TableRef, Window,
};

/// A part of a syntax tree.
#[derive(Clone, Copy)]
pub enum Node<'a> {
    Expr(&'a Expr),
    Query(&'a Query),
    Body(&'a QueryBody),
    Table(&'a TableRef),
    Grouping(&'a GroupingElement),
}

impl<'a> Node<'a> {
    /// Gives this node and all that are within it, each before its children, from left to right.
    pub fn descendants(self) -> impl Iterator<Item = Self> {
        let mut waiting = vec![self];
        std::iter::from_fn(move || {
            let node = waiting.pop()?;
            let first_child = waiting.len();
            Children(&mut waiting).add_those_of(node);
            waiting[first_child..].reverse();
            Some(node)
        })
    }

    /// Gives the expressions among [`Self::descendants`], also those of subqueries.
    pub fn expressions(self) -> impl Iterator<Item = &'a Expr> {
        self.descendants().filter_map(|node| match node {
            Self::Expr(expr) => Some(expr),
            _ => None,
        })
    }

    /// Gives the sources of rows among [`Self::descendants`].
    pub fn tables(self) -> impl Iterator<Item = &'a TableRef> {
        self.descendants().filter_map(|node| match node {
            Self::Table(table) => Some(table),
            _ => None,
        })
    }
}

/// Gathers the nodes that lie directly within another.
struct Children<'a, 'list>(&'list mut Vec<Node<'a>>);

impl<'a> Children<'a, '_> {
    fn add_those_of(&mut self, node: Node<'a>) {
        match node {
            Node::Expr(expr) => self.of_expr(expr),
            Node::Query(query) => self.of_query(query),
            Node::Body(body) => self.of_body(body),
            Node::Table(table) => self.of_table(table),
            Node::Grouping(GroupingElement::Key(key)) => self.expr(key),
            Node::Grouping(GroupingElement::Rollup(keys) | GroupingElement::Cube(keys)) => {
                self.exprs(keys);
            }
            Node::Grouping(GroupingElement::Sets(sets)) => {
                self.0.extend(sets.iter().map(Node::Grouping));
            }
        }
    }

    fn expr(&mut self, expr: &'a Expr) {
        self.0.push(Node::Expr(expr));
    }

    fn optional(&mut self, expr: &'a Option<Expr>) {
        if let Some(expr) = expr {
            self.expr(expr);
        }
    }

    fn exprs(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) {
        self.0.extend(exprs.into_iter().map(Node::Expr));
    }

    fn sort_keys(&mut self, keys: &'a [SortKey]) {
        self.exprs(keys.iter().map(|key| &key.value));
    }

    fn of_expr(&mut self, expr: &'a Expr) {
        match expr {
            Expr::Null
            | Expr::Boolean(_)
            | Expr::Number(_)
            | Expr::String(_)
            | Expr::TypedString(..)
            | Expr::Parameter(_)
            | Expr::Default
            | Expr::Column(_)
            | Expr::AllColumns(_) => {}
            Expr::Field(value, _)
            | Expr::AllFields(value)
            | Expr::Cast(value, _)
            | Expr::Collate(value)
            | Expr::Prefix { operand: value, .. }
            | Expr::Not(value)
            | Expr::Is { value, .. } => self.expr(value),
            Expr::Subscripted(value, subscripts) => {
                self.expr(value);
                for subscript in subscripts {
                    self.of_subscript(subscript);
                }
            }
            Expr::Infix { left, right, .. }
            | Expr::IsDistinct { left, right, .. }
            | Expr::Overlaps(left, right) => {
                self.expr(left);
                self.expr(right);
            }
            Expr::Connective(_, members) | Expr::Array(members) | Expr::Row(members) => {
                self.exprs(members);
            }
            Expr::Between(between) => self.exprs([&between.value, &between.low, &between.high]),
            Expr::InList { value, list, .. } => {
                self.expr(value);
                self.exprs(list);
            }
            Expr::InSubquery { value, query, .. } => {
                self.expr(value);
                self.0.push(Node::Query(query));
            }
            Expr::PatternMatch(test) => {
                self.exprs([&test.value, &test.pattern]);
                self.optional(&test.escape);
            }
            Expr::Quantified(test) => self.exprs([&test.left, &test.right]),
            Expr::Case(case) => {
                self.optional(&case.operand);
                for branch in &case.branches {
                    self.exprs([&branch.condition, &branch.result]);
                }
                self.optional(&case.otherwise);
            }
            Expr::Subquery(query) | Expr::Exists(query) | Expr::ArraySubquery(query) => {
                self.0.push(Node::Query(query));
            }
            Expr::Call(call) => self.of_call(call),
        }
    }

    fn of_subscript(&mut self, subscript: &'a Subscript) {
        match subscript {
            Subscript::Index(index) => self.expr(index),
            Subscript::Slice { lower, upper } => {
                self.optional(lower);
                self.optional(upper);
            }
        }
    }

    fn of_call(&mut self, call: &'a Call) {
        self.exprs(call.args.iter().map(|arg| &arg.value));
        self.sort_keys(&call.order_by);
        self.optional(&call.filter);
        if let Some(Over::Window(window)) = &call.over {
            self.of_window(window);
        }
    }

    fn of_window(&mut self, window: &'a Window) {
        self.exprs(&window.partition_by);
        self.sort_keys(&window.order_by);
        let Some(frame) = &window.frame else { return };
        for bound in [&frame.start, &frame.end] {
            if let FrameBound::Preceding(offset) | FrameBound::Following(offset) = bound {
                self.optional(offset);
            }
        }
    }

    fn of_query(&mut self, query: &'a Query) {
        if let Some(with) = &query.with {
            let queries = with.queries.iter().map(|named| Node::Query(&named.query));
            self.0.extend(queries);
        }
        self.0.push(Node::Body(&query.body));
        self.sort_keys(&query.order_by);
        if let Some(limit) = &query.limit {
            self.expr(&limit.count);
            if let Some(Over::Window(window)) = &limit.over {
                self.of_window(window);
            }
        }
        self.optional(&query.offset);
    }

    fn of_body(&mut self, body: &'a QueryBody) {
        match body {
            QueryBody::Select(select) => self.of_select(select),
            QueryBody::Values(rows) => self.exprs(rows.iter().flatten()),
            QueryBody::SetOperation(operation) => {
                self.0.extend(operation.branches.iter().map(Node::Body));
            }
            QueryBody::Query(query) => self.0.push(Node::Query(query)),
        }
    }

    fn of_select(&mut self, select: &'a Select) {
        if let Some(Distinct::On(keys)) = &select.distinct {
            self.exprs(keys);
        }
        for item in &select.items {
            if let SelectItem::Value { value, .. } = item {
                self.expr(value);
            }
        }
        for item in &select.from {
            self.of_from_item(item);
        }
        self.optional(&select.condition);
        self.0.extend(select.group_by.iter().map(Node::Grouping));
        self.optional(&select.having);
        for named in &select.windows {
            self.of_window(&named.window);
        }
    }

    fn of_from_item(&mut self, item: &'a FromItem) {
        self.0.push(Node::Table(&item.first));
        for join in &item.joins {
            self.0.push(Node::Table(&join.right));
            if let JoinCondition::On(condition) = &join.condition {
                self.expr(condition);
            }
        }
    }

    fn of_table(&mut self, table: &'a TableRef) {
        match table {
            TableRef::Relation { sample: None, .. } => {}
            TableRef::Relation {
                sample: Some(sample),
                ..
            } => {
                self.exprs(&sample.args);
                self.optional(&sample.seed);
            }
            TableRef::Functions { functions, .. } => {
                for function in functions {
                    self.of_call(&function.call);
                }
            }
            TableRef::Subquery { query, .. } => self.0.push(Node::Query(query)),
            TableRef::Joined { item, .. } => self.of_from_item(item),
        }
    }
}
