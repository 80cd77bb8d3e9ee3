//! The clauses that sort, segment and partition rows, in the forms that Vertica exports.

use crate::ast::{Design, Expr, Segmentation, SortKey, Written};
use crate::error::{Result, SqlState};
use crate::parser::Parser;

const ENCODINGS: &str = "\
    AUTO BLOCK_DICT BLOCKDICT_COMP BZIP_COMP COMMONDELTA_COMP DELTARANGE_COMP DELTARANGE_COMP_SP \
    DELTAVAL GCDDELTA GZIP_COMP NONE RLE ZSTD_COMP ZSTD_FAST_COMP ZSTD_HIGH_COMP";

impl Parser<'_> {
    /// Whether a clause comes next that may follow a query. Its first word is then no alias.
    pub(in crate::parser) fn at_segmentation(&self) -> bool {
        self.at("SEGMENTED BY") || self.at("UNSEGMENTED ALL NODES")
    }

    /// Reads whichever clauses come next.
    pub(super) fn design(&mut self, design: &mut Design) -> Result<()> {
        loop {
            let is_segmented = design.segmentation.is_some();
            if self.accept("ORDER BY") {
                design.order_by = Some(self.list(Self::ascending_key)?);
            } else if self.accept("UNSEGMENTED") {
                design.segmentation = Some(Segmentation::Unsegmented);
            } else if self.accept("SEGMENTED BY") {
                self.expect_any(&["HASH", "MODULARHASH"])?;
                let keys = self.parenthesized_list(Self::design_key)?;
                design.segmentation = Some(Segmentation::ByHash(keys));
            } else if is_segmented && self.accept_any(&["NODE", "NODES"]).is_some() {
                self.list(Self::name)?;
                design.is_copy = true;
            } else if is_segmented && self.accept("OFFSET") {
                self.integer()?;
                design.is_copy = true;
            } else if self.accept("KSAFE") {
                // K-safety is the cluster's.
                if self.at_number() {
                    self.integer()?;
                }
            } else if self.accept("PARTITION BY") {
                design.partition_by = self.partitioning()?;
            } else if !self.accept("ALL NODES") {
                return Ok(());
            }
        }
    }

    pub(super) fn design_key(&mut self) -> Result<Written<Expr>> {
        self.written(Self::expr)
    }

    pub(super) fn design_sort_key(&mut self) -> Result<SortKey<Written<Expr>>> {
        let value = self.design_key()?;
        Ok(self.sort_direction(value))
    }

    fn ascending_key(&mut self) -> Result<Written<Expr>> {
        let Written { parsed: key, text } = self.written(Self::design_sort_key)?;
        if !key.is_ascending || key.has_nulls_first {
            let hint = "Rows are stored in ascending order, which serves both directions.";
            self.unbuilt_with_hint(format_args!("ORDER BY {text} in a design"), hint);
        }
        Ok(key.value)
    }

    /// Reads what follows `PARTITION BY`. It gives `None` for PostgreSQL's form, which is refused.
    pub(super) fn partitioning(&mut self) -> Result<Option<Written<Expr>>> {
        if self.at_partition_strategy() {
            self.partition_strategy()?;
            return Ok(None);
        }
        let key = self.design_key()?;
        // Partitions are never grouped, so the clauses about that have no effect.
        self.clause("GROUP BY", Self::expr)?;
        self.clause("ACTIVEPARTITIONCOUNT", Self::integer)?;
        Ok(Some(key))
    }

    /// Reads a column's `ENCODING` and `ACCESSRANK`, and gives the first.
    pub(super) fn encoding(&mut self) -> Result<Option<String>> {
        let encoding = self.clause("ENCODING", Self::name)?;
        let encoding = encoding.map(|name| name.to_uppercase());
        if let Some(name) = &encoding
            && ENCODINGS.split(' ').all(|known| known != name)
        {
            let message = format!("encoding \"{name}\" does not exist");
            self.refuse(SqlState::UNDEFINED_OBJECT.error(message));
        }
        self.clause("ACCESSRANK", Self::signed_integer)?;
        Ok(encoding.filter(|name| name != "AUTO"))
    }
}
