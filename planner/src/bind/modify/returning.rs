//! Binds `RETURNING`, in which the added row, if there is one, stands for the target.

use covey_sql::ast::SelectItem;
use covey_sql::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::{Target, scope_over};
use crate::bind::scope::{Namespace, Output};
use crate::bind::{Binder, ResultColumn};

pub(super) struct Returned {
    /// The plan has all that the values read.
    pub(super) plan: LogicalPlan,
    pub(super) values: Vec<Expr>,
    pub(super) columns: Vec<ResultColumn>,
}

/// Puts the added row in place of the target's old row, whose columns come first if it is visible.
fn replace_target(namespace: &mut Namespace, target: &Target, added: &[Output]) {
    let old_count = namespace.relation(&target.name).map_or(0, <[Output]>::len);
    namespace.columns.splice(..old_count, added.to_vec());
    let relations = &mut namespace.relations;
    relations.retain(|(name, _)| *name != target.name);
    relations.push((target.name.clone(), added.to_vec()));
}

impl Binder<'_> {
    pub(super) fn returning(
        &mut self,
        target: &Target,
        plan: LogicalPlan,
        added: &[Output],
        mut visible: Namespace,
        items: &[SelectItem],
    ) -> Result<Returned> {
        if !added.is_empty() {
            self.target_columns.add(added);
            self.note_table_origins(&target.table, added);
            replace_target(&mut visible, target, added);
        }
        let scope = scope_over(&plan, visible, "RETURNING");
        self.within(scope, |binder| {
            let items = binder.select_items(items, false)?;
            let (values, outputs) = binder.name_all(items);
            Ok(Returned {
                columns: binder.result_columns(&outputs),
                plan: binder.supply(plan, &values)?,
                values,
            })
        })
    }
}
