//! `CREATE INDEX`, and extended statistics, whose keys are written alike.

use crate::ast::{CreateIndex, Define, Expr, IndexBody, SortKey, Written};
use crate::error::Result;
use crate::parser::Parser;

impl Parser<'_> {
    /// Reads what follows `INDEX`.
    pub(super) fn create_index(&mut self, is_unique: bool) -> Result<Define> {
        self.accept("CONCURRENTLY");
        let if_not_exists = self.accept("IF NOT EXISTS");
        let mut name = None;
        if if_not_exists || !self.at("ON") {
            name = Some(self.name()?);
        }
        self.expect("ON")?;
        Ok(Define::CreateIndex(Box::new(CreateIndex {
            name,
            if_not_exists,
            is_unique,
            table: self.relation()?,
            body: self.written(Self::index_body)?,
        })))
    }

    pub(in crate::parser) fn index_body(&mut self) -> Result<IndexBody> {
        let method = self.clause("USING", Self::name)?;
        let keys = self.parenthesized_list(Self::index_key)?;
        self.clause("INCLUDE", |parser| {
            parser.parenthesized_list(Self::index_key)
        })?;
        let nulls_are_equal = self.nulls_are_equal();
        self.clause("WITH", Self::storage_parameters)?;
        self.unbuilt_clause("CREATE INDEX", "TABLESPACE", Self::name)?;
        Ok(IndexBody {
            method: method.unwrap_or("btree".into()),
            keys,
            nulls_are_equal,
            condition: self.clause("WHERE", |parser| parser.written(Self::expr))?,
        })
    }

    pub(in crate::parser) fn index_key(&mut self) -> Result<SortKey<Written<Expr>>> {
        let value = self.written(Self::collated_key)?;
        if self.operator_class()? && self.at("(") {
            self.storage_parameters()?;
        }
        Ok(self.sort_direction(value))
    }

    /// Reads a column, a call, or any expression in parentheses.
    fn key(&mut self) -> Result<Expr> {
        if self.at("(") {
            self.parenthesized(Self::expr)
        } else if self.at_call() {
            self.windowless_call()
        } else {
            self.simple_name().map(Expr::Column)
        }
    }

    pub(super) fn collated_key(&mut self) -> Result<Expr> {
        let key = self.key()?;
        if self.clause("COLLATE", Self::collation)?.is_some() {
            return Ok(Expr::Collate(Box::new(key)));
        }
        Ok(key)
    }

    /// Reads a key's operator class, and says whether it has one.
    pub(super) fn operator_class(&mut self) -> Result<bool> {
        let has_class = self.at_name();
        if has_class {
            self.object_name()?;
        }
        Ok(has_class)
    }

    pub(super) fn create_statistics(&mut self) -> Result<()> {
        self.accept("IF NOT EXISTS");
        self.object_name()?;
        self.optional_list(Self::name)?;
        self.expect("ON")?;
        self.list(Self::key)?;
        self.expect("FROM")?;
        self.list(Self::joined_tables)?;
        Ok(())
    }

    pub(super) fn alter_statistics(&mut self) -> Result<()> {
        self.expect("SET STATISTICS")?;
        self.signed_integer()?;
        Ok(())
    }
}
