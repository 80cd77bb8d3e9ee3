//! Outlines a plan's stages for `query_stages`, with a line for each operator.

use covey_exec::operators::Plan;
use covey_exec::operators::stage::StageExec;
use covey_exec::trace::StageOutline;

use super::Hidden;
use super::operator::Operator;
use super::text::title;
use crate::place::Executable;

// The outlines of many statements are kept, so a long plan is cut short.
const MAX_LINES: usize = 200;
const MAX_LINE_BYTES: usize = 120;
const MAX_INDENT_DEPTH: usize = 16;

/// An operator that has yet to be outlined.
#[derive(Clone)]
struct Pending<'p> {
    plan: &'p Plan,
    /// This is the index of the operator's stage among the outlines.
    stage_index: Option<usize>,
    depth: usize,
    /// This is the title of the nearest operator above that has one.
    parent_title: String,
}

pub fn outline(executable: &Executable, hidden: Hidden) -> Vec<StageOutline> {
    let mut stages = Vec::<StageOutline>::new();
    let mut line_count = 0;
    let mut pending = vec![Pending {
        plan: &executable.plan,
        stage_index: None,
        depth: 0,
        parent_title: String::new(),
    }];
    while line_count < MAX_LINES
        && let Some(mut current) = pending.pop()
    {
        if let Some(exec) = current.plan.downcast_ref::<StageExec>() {
            let exchange = std::mem::take(&mut current.parent_title);
            let consumer_number = current.stage_index.map(|index| stages[index].id.number);
            current.stage_index = Some(stages.len());
            current.depth = 0;
            stages.push(StageOutline {
                id: exec.stage.id,
                consumer: consumer_number.map(|number| (number, exchange)),
                operators: String::new(),
            });
        } else if let Some(index) = current.stage_index
            && let Some(operator) = Operator::of(current.plan, &executable.annotations, hidden)
        {
            let mut title = title(&operator);
            title.truncate(title.floor_char_boundary(MAX_LINE_BYTES));
            let indent = "  ".repeat(current.depth.min(MAX_INDENT_DEPTH));
            stages[index].operators += &format!("{indent}{title}\n");
            line_count += 1;
            current.depth += 1;
            current.parent_title = title;
        }
        for plan in current.plan.children().into_iter().rev() {
            pending.push(Pending {
                plan,
                ..current.clone()
            });
        }
    }
    stages
}
