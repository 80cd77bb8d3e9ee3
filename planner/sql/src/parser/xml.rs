//! The syntax of XML, which covey does not have.

use super::Parser;
use crate::ast::Expr;
use crate::error::{Result, SqlState};

const FORMS: [&str; 2] = ["DOCUMENT", "CONTENT"];

impl Parser<'_> {
    pub(super) fn xml_call(&mut self) -> Result<Expr> {
        let function = self.take_text().to_uppercase();
        let stand_in = self.unbuilt_expr(&function);
        self.expect("(")?;
        match function.as_str() {
            "XMLELEMENT" => self.xml_element()?,
            "XMLEXISTS" => self.xml_search()?,
            "XMLFOREST" => self.xml_attributes()?,
            "XMLPARSE" => {
                self.expect_any(&FORMS)?;
                self.expr()?;
                self.accept_any(&["PRESERVE WHITESPACE", "STRIP WHITESPACE"]);
            }
            "XMLPI" => {
                self.expect("NAME")?;
                self.label()?;
                self.clause(",", Self::expr)?;
            }
            "XMLROOT" => self.xml_root()?,
            _ => {
                self.expect_any(&FORMS)?;
                self.expr()?;
                self.expect("AS")?;
                self.simple_type_name()?;
            }
        }
        self.expect(")")?;
        Ok(stand_in)
    }

    fn xml_element(&mut self) -> Result<()> {
        self.expect("NAME")?;
        self.label()?;
        if self.accept(", XMLATTRIBUTES (") {
            self.xml_attributes()?;
            self.expect(")")?;
        }
        self.list_clause(",", Self::expr)?;
        Ok(())
    }

    fn xml_attributes(&mut self) -> Result<()> {
        self.list(|parser| {
            parser.expr()?;
            parser.clause("AS", Self::label)
        })?;
        Ok(())
    }

    fn xml_root(&mut self) -> Result<()> {
        self.expr()?;
        self.expect(", VERSION")?;
        if !self.accept("NO VALUE") {
            self.expr()?;
        }
        if self.accept(", STANDALONE") {
            self.expect_any(&["YES", "NO VALUE", "NO"])?;
        }
        Ok(())
    }

    /// Reads a path, and the document that is passed to it.
    fn xml_search(&mut self) -> Result<()> {
        const MECHANISMS: [&str; 2] = ["BY REF", "BY VALUE"];
        self.nested(Self::primary)?;
        self.expect("PASSING")?;
        self.accept_any(&MECHANISMS);
        self.nested(Self::primary)?;
        self.accept_any(&MECHANISMS);
        Ok(())
    }

    pub(super) fn xml_table(&mut self) -> Result<()> {
        self.expect("XMLTABLE (")?;
        self.unbuilt("XMLTABLE");
        if self.accept("XMLNAMESPACES (") {
            self.list(Self::xml_namespace)?;
            self.expect(") ,")?;
        }
        self.xml_search()?;
        self.expect("COLUMNS")?;
        self.list(Self::xml_column)?;
        self.expect(")")
    }

    fn xml_namespace(&mut self) -> Result<()> {
        let is_default = self.accept("DEFAULT");
        self.restricted_expr()?;
        if !is_default {
            self.expect("AS")?;
            self.label()?;
        }
        Ok(())
    }

    fn xml_column(&mut self) -> Result<()> {
        self.name()?;
        if self.accept("FOR ORDINALITY") {
            return Ok(());
        }
        self.type_name()?;
        loop {
            if self.accept("DEFAULT") || self.accept("PATH") {
                self.restricted_expr()?;
            } else if self.at_identifier() {
                let start = self.offset();
                let message = format!("unrecognized column option \"{}\"", self.take_text());
                return Err(SqlState::SYNTAX_ERROR.error(message).at(start));
            } else if !self.accept("NOT NULL") && !self.accept("NULL") {
                return Ok(());
            }
        }
    }
}
