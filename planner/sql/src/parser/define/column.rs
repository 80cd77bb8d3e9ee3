//! The definition of a table's column.

use covey_storage::catalog::Identity;

use crate::ast::{
    ColumnDefault, ColumnElement, ConstraintElement, RuleElement, SequenceOptions, TypeName,
};
use crate::error::{Result, SqlState};
use crate::parser::Parser;

/// A column whose clauses are being read.
struct Draft {
    column: ColumnElement,
    says_null: bool,
    has_collation: bool,
}

impl Parser<'_> {
    pub(super) fn column(&mut self) -> Result<ColumnElement> {
        let name = self.name()?;
        let mut column = plain_column(name, self.column_type()?);
        self.resolve_shorthand_type(&mut column);
        if self.accept("COMPRESSION") {
            self.unbuilt("a column with COMPRESSION");
            self.compression_method()?;
        }
        if self.at("OPTIONS") {
            self.unbuilt("a column with OPTIONS");
            self.generic_options()?;
        }
        self.column_clauses(column)
    }

    /// Reads the clauses that may follow a column's type, where a statement is refused in any case.
    pub(super) fn unused_column_clauses(&mut self) -> Result<()> {
        self.column_clauses(plain_column(
            String::new(),
            TypeName::new("text", Vec::new()),
        ))?;
        Ok(())
    }

    /// A column may also have one of Vertica's types.
    fn column_type(&mut self) -> Result<TypeName> {
        let Some(name) = self.accept_choice(&[
            ("LONG VARCHAR", "text"),
            ("LONG VARBINARY", "bytea"),
            ("BINARY VARYING", "bytea"),
        ]) else {
            return self.type_name();
        };
        self.optional_list(Self::integer)?;
        Ok(TypeName::new(name, Vec::new()))
    }

    /// Replaces a serial type, or one of Vertica's, with the type that holds its values.
    fn resolve_shorthand_type(&mut self, column: &mut ColumnElement) {
        let written = &mut column.data_type;
        let serial = || Some(ColumnDefault::Sequence(None, Box::default()));
        let (name, default) = match written.name.as_str() {
            "smallserial" | "serial2" => ("int2", serial()),
            "serial" | "serial4" => ("int4", serial()),
            "bigserial" | "serial8" => ("int8", serial()),
            "identity" | "auto_increment" => {
                ("int8", Some(self.vertica_identity(&written.modifiers)))
            }
            "tinyint" => ("int8", None),
            "binary" | "varbinary" | "raw" => ("bytea", None),
            "datetime" | "smalldatetime" => ("timestamp", None),
            "number" | "money" => ("numeric", None),
            _ => return,
        };
        if written.is_array && default.is_some() {
            self.unbuilt(format_args!("an array of {}", written.name));
        }
        match written.name.as_str() {
            "number" if written.modifiers.is_empty() => written.modifiers = vec!["38".into()],
            "money" if written.modifiers.is_empty() => {
                written.modifiers = vec!["18".into(), "4".into()];
            }
            _ if matches!(name, "numeric" | "timestamp") => {}
            _ => written.modifiers.clear(),
        }
        written.name = name.into();
        column.not_null = default.is_some();
        column.default = default;
    }

    /// Vertica's `IDENTITY` may have a cache size, or a start and a step, or all three.
    fn vertica_identity(&mut self, numbers: &[String]) -> ColumnDefault {
        let mut options = SequenceOptions::default();
        if let [start, step, ..] = numbers {
            options.start = Some(self.checked_big_integer(start));
            options.increment = Some(self.checked_big_integer(step));
        }
        ColumnDefault::Sequence(Some(Identity::Always), Box::new(options))
    }

    pub(super) fn compression_method(&mut self) -> Result<()> {
        if !self.accept("DEFAULT") {
            self.name()?;
        }
        Ok(())
    }

    fn column_clauses(&mut self, column: ColumnElement) -> Result<ColumnElement> {
        let mut draft = Draft {
            column,
            says_null: false,
            has_collation: false,
        };
        while self.column_clause(&mut draft)? {}
        if draft.says_null && draft.column.not_null {
            self.refuse_as_malformed(format!(
                "conflicting NULL/NOT NULL declarations for column \"{}\"",
                draft.column.name
            ));
        }
        Ok(draft.column)
    }

    /// Reads one clause, and says whether one came next.
    fn column_clause(&mut self, draft: &mut Draft) -> Result<bool> {
        let start = self.offset();
        if self.accept("COLLATE") {
            self.collation()?;
            if std::mem::replace(&mut draft.has_collation, true) {
                let message = "multiple COLLATE clauses not allowed";
                return Err(SqlState::SYNTAX_ERROR.error(message).at(start));
            }
        } else if self.at_any(&["ENCODING", "ACCESSRANK"]) {
            draft.column.encoding = self.encoding()?;
        } else if let Some(is_deferrable) = self.deferrability() {
            let last = draft
                .column
                .constraints
                .last()
                .map(|constraint| &constraint.rule);
            if is_deferrable && !matches!(last, Some(RuleElement::ForeignKey { .. })) {
                self.unbuilt("a DEFERRABLE constraint");
            }
        } else {
            let name = self.clause("CONSTRAINT", Self::name)?;
            let is_named = name.is_some();
            let is_found = self.column_constraint(draft, name)?;
            if is_named && !is_found {
                return Err(self.syntax_error());
            }
            return Ok(is_found);
        }
        Ok(true)
    }

    /// Reads a clause that may have a name, and says whether one came next.
    fn column_constraint(&mut self, draft: &mut Draft, name: Option<String>) -> Result<bool> {
        let column = &mut draft.column;
        if self.accept("NOT NULL") {
            column.not_null = true;
        } else if self.accept("NULL") {
            draft.says_null = true;
        } else if self.accept("DEFAULT") {
            let default = self.written(Self::restricted_expr)?;
            self.set_default(column, ColumnDefault::Expr(Box::new(default)));
        } else if self.accept("GENERATED") {
            self.generated(column)?;
        } else if let Some(rule) = self.column_rule(&column.name)? {
            column.constraints.push(ConstraintElement { name, rule });
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn set_default(&mut self, column: &mut ColumnElement, default: ColumnDefault) {
        if column.default.replace(default).is_some() {
            self.refuse_as_malformed(format!(
                "multiple default values specified for column \"{}\"",
                column.name
            ));
        }
    }

    /// Reads what follows `GENERATED`.
    fn generated(&mut self, column: &mut ColumnElement) -> Result<()> {
        let start = self.offset();
        let identity = self.generated_when()?;
        if !self.accept("AS (") {
            let default = self.identity(identity)?;
            self.set_default(column, default);
            column.not_null = true;
            return Ok(());
        }
        self.unbuilt("a generated column");
        self.expr()?;
        self.expect(") STORED")?;
        if identity != Identity::Always {
            let message = "for a generated column, GENERATED ALWAYS must be specified";
            return Err(SqlState::SYNTAX_ERROR.error(message).at(start));
        }
        Ok(())
    }

    pub(super) fn generated_when(&mut self) -> Result<Identity> {
        self.expect_choice(&[
            ("ALWAYS", Identity::Always),
            ("BY DEFAULT", Identity::ByDefault),
        ])
    }

    /// Reads `AS IDENTITY`, and the options of its sequence.
    pub(super) fn identity(&mut self, identity: Identity) -> Result<ColumnDefault> {
        self.expect("AS IDENTITY")?;
        let mut options = SequenceOptions::default();
        if self.accept("(") {
            self.sequence_option(&mut options)?;
            while !self.accept(")") {
                self.sequence_option(&mut options)?;
            }
        }
        Ok(ColumnDefault::Sequence(Some(identity), Box::new(options)))
    }
}

fn plain_column(name: String, data_type: TypeName) -> ColumnElement {
    ColumnElement {
        name,
        data_type,
        not_null: false,
        encoding: None,
        default: None,
        constraints: Vec::new(),
    }
}
