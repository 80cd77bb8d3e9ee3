//! PostgreSQL's partitions, which are tables of their own. covey has Vertica's instead.

use crate::error::{Result, bail};
use crate::parser::Parser;

const STRATEGIES: [&str; 3] = ["RANGE", "LIST", "HASH"];

impl Parser<'_> {
    /// Whether what follows `PARTITION BY` is a strategy with its keys, and not an expression.
    pub(super) fn at_partition_strategy(&self) -> bool {
        if !self.peek().is_any(&STRATEGIES) || !self.peek_ahead(1).is("(") {
            return false;
        }
        // Vertica's designs have `hash(id) % 4`.
        !self.peek_ahead(self.length_through_parentheses(1)).is("%")
    }

    /// Reads a strategy and its keys.
    pub(super) fn partition_strategy(&mut self) -> Result<()> {
        let strategy = self.name()?.to_uppercase();
        let hint = "Give an expression, such as date_trunc('month', at). \
            Each of its values is a partition.";
        self.unbuilt_with_hint(format_args!("PARTITION BY {strategy}"), hint);
        self.parenthesized_list(|parser| {
            parser.collated_key()?;
            parser.operator_class()
        })?;
        Ok(())
    }

    /// Reads what follows `PARTITION OF`.
    pub(super) fn partition_of(&mut self) -> Result<()> {
        self.relation_name()?;
        self.typed_table_elements()?;
        self.partition_bounds()
    }

    fn partition_bounds(&mut self) -> Result<()> {
        if self.accept("DEFAULT") {
            return Ok(());
        }
        self.expect("FOR VALUES")?;
        if self.accept("WITH") {
            return self.hash_partition_bounds();
        }
        if self.expect_any(&["IN", "FROM"])? == "FROM" {
            self.parenthesized_list(Self::expr)?;
            self.expect("TO")?;
        }
        self.parenthesized_list(Self::expr)?;
        Ok(())
    }

    fn hash_partition_bounds(&mut self) -> Result<()> {
        const NEEDED: [&str; 2] = ["modulus", "remainder"];
        let names = self.parenthesized_list(|parser| {
            let name = parser.unreserved_word()?;
            parser.integer()?;
            Ok(name)
        })?;
        if let Some(other) = names.iter().find(|name| !NEEDED.contains(&name.as_str())) {
            bail!(
                SYNTAX_ERROR,
                "unrecognized hash partition bound specification \"{other}\""
            );
        }
        for needed in NEEDED {
            if names.iter().all(|name| name != needed) {
                bail!(
                    SYNTAX_ERROR,
                    "{needed} for hash partition must be specified"
                );
            }
        }
        Ok(())
    }

    /// Reads `ATTACH PARTITION` or `DETACH PARTITION`, and says whether either came next.
    pub(super) fn partition_action(&mut self, kind: &str) -> Result<bool> {
        let allowed: &[_] = match kind {
            "TABLE" => &["ATTACH PARTITION", "DETACH PARTITION"],
            "INDEX" => &["ATTACH PARTITION"],
            _ => &[],
        };
        let Some(action) = self.accept_any(allowed) else {
            return Ok(false);
        };
        self.unbuilt(format_args!("ALTER {kind} ... {action}"));
        self.relation_name()?;
        if action == "DETACH PARTITION" {
            self.accept_any(&["CONCURRENTLY", "FINALIZE"]);
        } else if kind == "TABLE" {
            self.partition_bounds()?;
        }
        Ok(true)
    }
}
