//! `CREATE TABLE`.

use covey_storage::catalog::OnCommit;

use super::Persistence;
use crate::ast::{CreateTable, Design, Like, Property};
use crate::error::{Result, SqlState};
use crate::parser::Parser;

const STATEMENT: &str = "CREATE TABLE";

const LIKE_OPTIONS: [(&str, &[Property]); 10] = [
    (
        "ALL",
        &[
            Property::Comments,
            Property::Constraints,
            Property::Defaults,
            Property::Identity,
            Property::Indexes,
        ],
    ),
    ("COMMENTS", &[Property::Comments]),
    ("CONSTRAINTS", &[Property::Constraints]),
    ("DEFAULTS", &[Property::Defaults]),
    ("IDENTITY", &[Property::Identity]),
    ("INDEXES", &[Property::Indexes]),
    // No table has these.
    ("COMPRESSION", &[]),
    ("GENERATED", &[]),
    ("STATISTICS", &[]),
    ("STORAGE", &[]),
];

impl Parser<'_> {
    /// Reads what follows `TABLE`.
    pub(super) fn create_table(&mut self, persistence: Persistence) -> Result<CreateTable> {
        let mut create = CreateTable::named(self.new_relation(persistence)?);
        let schema = create.name.name.qualifier();
        if persistence == Persistence::Unlogged
            && schema.is_some_and(|name| name.last() == "pg_temp")
        {
            let message = "only temporary relations may be created in temporary schemas";
            self.refuse(SqlState::INVALID_TABLE_DEFINITION.error(message));
        }
        let has_elements = self.table_structure(&mut create)?;
        if !has_elements {
            create.column_names = self.optional_columns()?;
        }
        self.table_design(&mut create.design)?;
        self.unbuilt_clause(STATEMENT, "USING", Self::name)?;
        if !self.accept("WITHOUT OIDS") {
            self.unbuilt_clause(STATEMENT, "WITH", Self::storage_parameters)?;
        }
        create.on_commit = self.accept_choice(&[
            ("ON COMMIT PRESERVE ROWS", OnCommit::PreserveRows),
            ("ON COMMIT DELETE ROWS", OnCommit::DeleteRows),
            ("ON COMMIT DROP", OnCommit::Drop),
        ]);
        self.unbuilt_clause(STATEMENT, "TABLESPACE", Self::name)?;
        self.table_design(&mut create.design)?;
        if !has_elements {
            self.table_query(&mut create)?;
        }
        Ok(create)
    }

    /// Reads what says which columns the table has, and says whether that came next.
    fn table_structure(&mut self, create: &mut CreateTable) -> Result<bool> {
        if self.accept("OF") {
            self.unbuilt("CREATE TABLE ... OF");
            self.object_name()?;
            self.typed_table_elements()?;
        } else if self.accept("PARTITION OF") {
            self.unbuilt("CREATE TABLE ... PARTITION OF");
            self.partition_of()?;
        } else if self.accept("LIKE") {
            self.unbuilt_with_hint("LIKE outside the list of columns", "Put it in parentheses.");
            self.like(0)?;
            self.accept_any(&["INCLUDING PROJECTIONS", "EXCLUDING PROJECTIONS"]);
        } else if self.at("(") && !(self.is_name_ahead(1) && self.peek_ahead(2).is_any(&[",", ")"]))
        {
            self.table_elements(create)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Reads the columns and constraints in parentheses, and the `INHERITS` that may follow.
    pub(super) fn table_elements(&mut self, create: &mut CreateTable) -> Result<()> {
        self.parenthesized_items(|parser| parser.table_element(create))?;
        self.unbuilt_clause(STATEMENT, "INHERITS", |parser| {
            parser.parenthesized_list(Self::relation_name)
        })
    }

    fn table_element(&mut self, create: &mut CreateTable) -> Result<()> {
        if self.accept("LIKE") {
            create.likes.push(self.like(create.columns.len())?);
        } else if !self.at_table_constraint() {
            create.columns.push(self.column()?);
        } else if let Some(constraint) = self.table_constraint()? {
            create.constraints.push(constraint);
        }
        Ok(())
    }

    /// Reads what a table whose columns come from a type or a parent may add to them.
    pub(super) fn typed_table_elements(&mut self) -> Result<()> {
        self.optional_list(|parser| {
            if parser.at_table_constraint() {
                parser.table_constraint()?;
                return Ok(());
            }
            parser.name()?;
            parser.accept("WITH OPTIONS");
            parser.unused_column_clauses()
        })?;
        Ok(())
    }

    /// Reads what follows `LIKE`.
    fn like(&mut self, position: usize) -> Result<Like> {
        let source = self.relation_name()?;
        let mut included = Vec::new();
        while !self.peek_ahead(1).is("PROJECTIONS")
            && let Some(word) = self.accept_any(&["INCLUDING", "EXCLUDING"])
        {
            let named = self.expect_choice(&LIKE_OPTIONS)?;
            included.retain(|property| !named.contains(property));
            if word == "INCLUDING" {
                included.extend(named);
            }
        }
        Ok(Like {
            source,
            position,
            included,
        })
    }

    fn table_design(&mut self, design: &mut Design) -> Result<()> {
        // Vertica exports these. A table has only the privileges that are granted on it.
        const INHERITED_PRIVILEGES: [&str; 4] = [
            "INCLUDE PRIVILEGES",
            "INCLUDE SCHEMA PRIVILEGES",
            "EXCLUDE PRIVILEGES",
            "EXCLUDE SCHEMA PRIVILEGES",
        ];
        self.design(design)?;
        if self.accept_any(&INHERITED_PRIVILEGES).is_some() {
            self.design(design)?;
        }
        Ok(())
    }

    /// Reads `AS`, and all that follows it.
    fn table_query(&mut self, create: &mut CreateTable) -> Result<()> {
        self.expect("AS")?;
        if self.at("EXECUTE") {
            self.unbuilt("CREATE TABLE ... AS EXECUTE");
            self.execute()?;
        } else {
            create.query = Some(self.query()?);
        }
        if self.at_segmentation() {
            self.table_design(&mut create.design)?;
        }
        create.with_no_data = self.with_no_data();
        Ok(())
    }

    pub(super) fn with_no_data(&mut self) -> bool {
        !self.accept("WITH DATA") && self.accept("WITH NO DATA")
    }
}
