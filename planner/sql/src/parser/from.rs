//! The `FROM` clause.

use super::Parser;
use crate::ast::{
    Alias, ColumnDefinition, Expr, FromItem, Join, JoinCondition, JoinKind, QueryBody, Sample,
    TableFunction, TableRef,
};
use crate::error::{Result, SqlState};

const JOINS: [(&str, JoinKind); 8] = [
    ("JOIN", JoinKind::Inner),
    ("INNER JOIN", JoinKind::Inner),
    ("LEFT JOIN", JoinKind::Left),
    ("LEFT OUTER JOIN", JoinKind::Left),
    ("RIGHT JOIN", JoinKind::Right),
    ("RIGHT OUTER JOIN", JoinKind::Right),
    ("FULL JOIN", JoinKind::Full),
    ("FULL OUTER JOIN", JoinKind::Full),
];

/// Makes one source of rows from several that are joined.
fn as_table(item: FromItem) -> TableRef {
    if item.joins.is_empty() {
        return item.first;
    }
    TableRef::Joined {
        item: Box::new(item),
        alias: None,
    }
}

impl Parser<'_> {
    /// Reads an entry of `FROM`.
    pub(super) fn joined_tables(&mut self) -> Result<FromItem> {
        self.nested(|parser| {
            Ok(FromItem {
                first: parser.table_ref()?,
                joins: parser.joins()?,
            })
        })
    }

    pub(super) fn joins(&mut self) -> Result<Vec<Join>> {
        let mut joins = Vec::new();
        while let Some(join) = self.join()? {
            joins.push(join);
        }
        Ok(joins)
    }

    fn join(&mut self) -> Result<Option<Join>> {
        if self.accept("CROSS JOIN") {
            return Ok(Some(Join {
                kind: JoinKind::Inner,
                right: self.table_ref()?,
                condition: JoinCondition::Cross,
            }));
        }
        if self.accept("NATURAL") {
            return Ok(Some(Join {
                kind: self.expect_choice(&JOINS)?,
                right: self.table_ref()?,
                condition: JoinCondition::Natural,
            }));
        }
        let Some(kind) = self.accept_choice(&JOINS) else {
            return Ok(None);
        };
        // Any join that comes before this one's condition is part of its right side.
        let right = as_table(self.joined_tables()?);
        Ok(Some(Join {
            kind,
            right,
            condition: self.join_condition()?,
        }))
    }

    fn join_condition(&mut self) -> Result<JoinCondition> {
        if self.accept("ON") {
            return self.expr().map(JoinCondition::On);
        }
        self.expect("USING")?;
        let columns = self.parenthesized_list(Self::name)?;
        self.unbuilt_clause("JOIN ... USING", "AS", Self::name)?;
        Ok(JoinCondition::Using(columns))
    }

    fn table_ref(&mut self) -> Result<TableRef> {
        // A function may read the tables before it in any case.
        let is_lateral = self.accept("LATERAL");
        if self.at_parenthesized_query() || is_lateral && self.at("(") {
            return self.subquery_ref(is_lateral);
        }
        if self.at("(") {
            return self.parenthesized_join();
        }
        if self.at("XMLTABLE (") {
            self.xml_table()?;
            return Ok(TableRef::Functions {
                functions: Vec::new(),
                has_ordinality: false,
                alias: self.alias()?,
            });
        }
        if is_lateral || self.at("ROWS FROM") || self.at_call() {
            return self.function_ref();
        }
        let start = self.offset();
        let name = self.relation()?;
        Ok(TableRef::Relation {
            name,
            span: self.span_from(start),
            alias: self.alias()?,
            sample: self.sample()?.map(Box::new),
            is_whole_query: false,
        })
    }

    fn subquery_ref(&mut self, is_lateral: bool) -> Result<TableRef> {
        let start = self.offset();
        let query = self.parenthesized_query()?;
        let Some(alias) = self.alias()? else {
            let (what, example) = match query.body {
                QueryBody::Values(_) => ("VALUES", "VALUES"),
                _ => ("subquery", "SELECT"),
            };
            return Err(SqlState::SYNTAX_ERROR
                .error(format!("{what} in FROM must have an alias"))
                .with_hint(format!("For example, FROM ({example} ...) [AS] foo."))
                .at(start));
        };
        Ok(TableRef::Subquery {
            query,
            is_lateral,
            alias,
        })
    }

    fn parenthesized_join(&mut self) -> Result<TableRef> {
        self.expect("(")?;
        let TableRef::Joined { item, alias: None } = as_table(self.joined_tables()?) else {
            return Err(self.syntax_error());
        };
        self.expect(")")?;
        let alias = self.alias()?;
        Ok(TableRef::Joined { item, alias })
    }

    fn alias_name(&mut self) -> Result<Option<String>> {
        if self.accept("AS") || self.at_name() && !self.at_segmentation() {
            return self.name().map(Some);
        }
        Ok(None)
    }

    fn alias(&mut self) -> Result<Option<Alias>> {
        let Some(name) = self.alias_name()? else {
            return Ok(None);
        };
        let columns = self.optional_columns()?;
        Ok(Some(Alias { name, columns }))
    }

    fn sample(&mut self) -> Result<Option<Sample>> {
        let start = self.offset();
        if !self.accept("TABLESAMPLE") {
            return Ok(None);
        }
        Ok(Some(Sample {
            method: self.function_name()?,
            args: self.parenthesized_list(Self::expr)?,
            seed: self.clause("REPEATABLE", |parser| parser.parenthesized(Self::expr))?,
            span: self.span_from(start),
        }))
    }

    fn function_ref(&mut self) -> Result<TableRef> {
        let mut functions = Vec::new();
        if self.accept("ROWS FROM") {
            self.parenthesized_list(|parser| {
                let call = parser.windowless_call()?;
                let columns = parser.clause("AS", Self::column_definitions)?;
                parser.add_function(&mut functions, call, columns.unwrap_or_default());
                Ok(())
            })?;
        } else {
            let call = self.windowless_call()?;
            self.add_function(&mut functions, call, Vec::new());
        }
        let has_ordinality = self.accept("WITH ORDINALITY");

        let mut alias = None;
        let has_only_definitions = self.at("AS (");
        if has_only_definitions {
            self.advance();
        } else if let Some(name) = self.alias_name()? {
            let mut columns = Vec::new();
            if self.peek_ahead(2).is_any(&[",", ")"]) {
                columns = self.optional_columns()?;
            }
            alias = Some(Alias { name, columns });
        }
        let may_define =
            has_only_definitions || alias.as_ref().is_some_and(|alias| alias.columns.is_empty());
        if may_define && self.at("(") {
            let columns = self.column_definitions()?;
            self.define_columns(&mut functions, has_ordinality, columns);
        }
        Ok(TableRef::Functions {
            functions,
            has_ordinality,
            alias,
        })
    }

    fn add_function(
        &mut self,
        functions: &mut Vec<TableFunction>,
        call: Expr,
        columns: Vec<ColumnDefinition>,
    ) {
        match call {
            Expr::Call(call) => functions.push(TableFunction {
                call: *call,
                columns,
            }),
            _ => self.unbuilt("CAST in FROM"),
        }
    }

    /// Gives the columns that an alias defines to the only function.
    fn define_columns(
        &mut self,
        functions: &mut [TableFunction],
        has_ordinality: bool,
        columns: Vec<ColumnDefinition>,
    ) {
        let problem = match functions {
            _ if has_ordinality => "WITH ORDINALITY cannot be used with a column definition list",
            [only] if only.columns.is_empty() => {
                only.columns = columns;
                return;
            }
            [_] => "multiple column definition lists are not allowed for the same function",
            _ => "ROWS FROM() with multiple functions cannot have a column definition list",
        };
        self.refuse_as_malformed(problem);
    }

    fn column_definitions(&mut self) -> Result<Vec<ColumnDefinition>> {
        self.parenthesized_list(Self::column_definition)
    }

    /// Reads a field of a function's rows, or of a composite type.
    pub(super) fn column_definition(&mut self) -> Result<ColumnDefinition> {
        let name = self.name()?;
        let type_name = self.type_name()?;
        self.clause("COLLATE", Self::collation)?;
        Ok(ColumnDefinition { name, type_name })
    }
}
