//! `CREATE`, `ALTER` and `DROP PROJECTION`.

use crate::ast::{
    CreateProjection, Define, Design, Expr, FirstRows, ObjectName, ProjectionColumn, ProjectionItem,
};
use crate::error::Result;
use crate::parser::Parser;

/// The hints with which Vertica marks the projections that it exports.
const EXPORT_HINTS: [&str; 2] = ["basename", "createtype"];

impl Parser<'_> {
    pub(super) fn alter_projection(&mut self) -> Result<Define> {
        let if_exists = self.accept("IF EXISTS");
        let old = self.relation_name()?;
        self.expect("RENAME TO")?;
        Ok(Define::RenameProjection {
            old,
            new: self.name()?,
            if_exists,
        })
    }

    pub(super) fn drop_projections(&mut self) -> Result<Define> {
        let if_exists = self.accept("IF EXISTS");
        let names = self.list(Self::relation_name)?;
        // Nothing depends on a projection.
        self.cascades();
        Ok(Define::DropProjections { names, if_exists })
    }

    /// Reads what follows `PROJECTION`.
    pub(super) fn create_projection(&mut self) -> Result<Define> {
        let mut is_marked = self.is_after_export_hint();
        let if_not_exists = self.accept("IF NOT EXISTS");
        let name = self.relation_name()?;
        is_marked |= self.is_after_export_hint();
        let columns = self.optional_list(Self::projection_columns)?;

        self.expect("AS SELECT")?;
        if self.accept("DISTINCT") {
            self.refuse_in_projection("DISTINCT");
        }
        let items = self.list(Self::projection_item)?;
        self.expect("FROM")?;
        let table = self.projection_table()?;
        if self.clause("WHERE", Self::expr)?.is_some() {
            self.refuse_in_projection("WHERE");
        }
        let group_by = self.list_clause("GROUP BY", Self::design_key)?;
        if self.clause("HAVING", Self::expr)?.is_some() {
            self.refuse_in_projection("HAVING");
        }
        if let Some(operator) = self.accept_any(&["UNION", "INTERSECT", "EXCEPT"]) {
            self.refuse_in_projection(operator);
            self.accept_any(&["ALL", "DISTINCT"]);
            self.query()?;
        }

        let mut design = Design::default();
        self.design(&mut design)?;
        let first_rows = self.clause("LIMIT", Self::first_rows)?;
        self.design(&mut design)?;
        if design.partition_by.is_some() {
            self.unbuilt_with_hint(
                "PARTITION BY in a projection",
                "It has its table's partitions.",
            );
        }
        Ok(Define::CreateProjection(Box::new(CreateProjection {
            name,
            if_not_exists,
            is_exported: is_marked || design.is_copy,
            columns: columns.into_iter().flatten().collect(),
            items,
            table,
            group_by,
            first_rows,
            design,
        })))
    }

    /// Whether such a hint lies just before the next token. Any other hint is only a comment.
    fn is_after_export_hint(&self) -> bool {
        let comments = self.text[self.previous_end()..self.offset()].to_lowercase();
        comments.contains("/*+") && EXPORT_HINTS.iter().any(|hint| comments.contains(hint))
    }

    fn refuse_in_projection(&mut self, feature: &str) {
        let hint = "A projection is made from all the rows of one table.";
        self.unbuilt_with_hint(format_args!("{feature} in a projection"), hint);
    }

    /// Reads one column, or several that are `GROUPED`. Those are stored apart like any others.
    fn projection_columns(&mut self) -> Result<Vec<ProjectionColumn>> {
        if self.peek_ahead(1).is("(") && self.accept("GROUPED") {
            return self.parenthesized_list(Self::projection_column);
        }
        Ok(vec![self.projection_column()?])
    }

    fn projection_column(&mut self) -> Result<ProjectionColumn> {
        Ok(ProjectionColumn {
            name: self.name()?,
            encoding: self.encoding()?,
        })
    }

    fn projection_item(&mut self) -> Result<ProjectionItem> {
        if self.accept("*") {
            return Ok(ProjectionItem::Wildcard);
        }
        let value = self.written(Self::select_item_expr)?;
        let alias = self.column_label()?;
        if matches!(value.parsed, Expr::AllColumns(_)) {
            return Ok(ProjectionItem::Wildcard);
        }
        Ok(ProjectionItem::Value { value, alias })
    }

    /// Reads what follows `FROM`, which must be one table.
    fn projection_table(&mut self) -> Result<ObjectName> {
        const DESIGN_WORDS: [&str; 4] = ["SEGMENTED", "UNSEGMENTED", "KSAFE", "PARTITION"];
        let table = if self.at("(") {
            self.refuse_in_projection("a subquery");
            let span = self.peek().span;
            self.parenthesized_query()?;
            ObjectName::unqualified("subquery", span)
        } else {
            self.relation()?
        };
        if self.accept("AS") || self.at_name() && !self.at_any(&DESIGN_WORDS) {
            self.name()?;
        }
        let joins = self.joins()?;
        let others = self.list_clause(",", Self::joined_tables)?;
        if !joins.is_empty() || !others.is_empty() {
            self.refuse_in_projection("JOIN");
        }
        Ok(table)
    }

    /// Reads what follows `LIMIT`.
    fn first_rows(&mut self) -> Result<FirstRows> {
        let count = self.expr()?;
        if !self.accept("OVER (") {
            let hint = "LIMIT in a projection needs OVER (PARTITION BY … ORDER BY …).";
            return Err(self.syntax_error().with_hint(hint));
        }
        let first_rows = FirstRows {
            count,
            partition_by: self.list_clause("PARTITION BY", Self::design_key)?,
            order_by: self.list_clause("ORDER BY", Self::design_sort_key)?,
            has_frame: self.frame()?.is_some(),
        };
        self.expect(")")?;
        Ok(first_rows)
    }
}
