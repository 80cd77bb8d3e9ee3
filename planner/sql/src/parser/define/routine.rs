//! Functions, procedures and aggregates, and the statements that run code.

use crate::ast::Kind;
use crate::error::{Result, bail};
use crate::lexer::TokenKind;
use crate::parser::Parser;
use crate::parser::tokens::unbuilt_statement;

const MODES: [&str; 5] = ["IN OUT", "IN", "OUT", "INOUT", "VARIADIC"];

/// The options of a routine that have nothing after their words.
const FLAGS: [&str; 12] = [
    "CALLED ON NULL INPUT",
    "RETURNS NULL ON NULL INPUT",
    "STRICT",
    "IMMUTABLE",
    "STABLE",
    "VOLATILE",
    "EXTERNAL SECURITY DEFINER",
    "EXTERNAL SECURITY INVOKER",
    "SECURITY DEFINER",
    "SECURITY INVOKER",
    "LEAKPROOF",
    "NOT LEAKPROOF",
];

impl Parser<'_> {
    pub(in crate::parser) fn call_procedure(&mut self) -> Result<Kind> {
        self.expect("CALL")?;
        let name = self.function_name()?;
        self.call(name)?;
        unbuilt_statement("CALL")
    }

    pub(in crate::parser) fn do_block(&mut self) -> Result<Kind> {
        self.expect("DO")?;
        loop {
            if self.accept("LANGUAGE") {
                self.word_or_string()?;
            } else {
                self.string()?;
            }
            if self.at_end() {
                return unbuilt_statement("DO");
            }
        }
    }

    pub(super) fn create_function(&mut self) -> Result<()> {
        let modes = self.routine_heading()?;
        if self.accept("RETURNS TABLE") {
            if modes.iter().any(|mode| mode.ends_with("OUT")) {
                bail!(
                    SYNTAX_ERROR,
                    "OUT and INOUT arguments aren't allowed in TABLE functions"
                );
            }
            self.parenthesized_list(|parser| {
                parser.function_word()?;
                parser.parameter_type()
            })?;
        } else if !self.at("RETURNS NULL") {
            self.clause("RETURNS", Self::parameter_type)?;
        }
        self.routine_definition()
    }

    pub(super) fn create_procedure(&mut self) -> Result<()> {
        self.routine_heading()?;
        self.routine_definition()
    }

    /// Reads the name and the parameters, and gives the mode of each parameter.
    fn routine_heading(&mut self) -> Result<Vec<&'static str>> {
        self.function_name()?;
        self.parenthesized_items(|parser| {
            let mode = parser.parameter()?;
            if parser.accept("DEFAULT") || parser.accept("=") {
                parser.expr()?;
            }
            Ok(mode)
        })
    }

    /// Reads a parameter's type, after its mode and its name if it has those. It gives the mode.
    fn parameter(&mut self) -> Result<&'static str> {
        let mut mode = self.accept_any(&MODES);
        let next = self.peek_ahead(1);
        let is_named = self.at_function_name()
            && next.name().is_some()
            && !next.is_any(&["ARRAY", "DEFAULT", "ORDER"])
            && !self.at("DOUBLE PRECISION");
        if is_named {
            self.advance();
            mode = mode.or_else(|| self.accept_any(&MODES));
        }
        self.parameter_type()?;
        Ok(mode.unwrap_or("IN"))
    }

    /// Reads a type's name, or `table.column%TYPE`.
    pub(super) fn parameter_type(&mut self) -> Result<()> {
        let first = usize::from(self.at("SETOF"));
        let mut length = first + 1;
        while self.peek_ahead(length).is(".") {
            length += 2;
        }
        if length > first + 1 && self.peek_ahead(length).is("%") {
            self.accept("SETOF");
            self.dotted(Self::function_word)?;
            return self.expect("% TYPE");
        }
        self.type_name()?;
        Ok(())
    }

    /// Reads the options and the body.
    fn routine_definition(&mut self) -> Result<()> {
        while self.new_routine_option()? || self.routine_option()? {}
        if self.accept("BEGIN ATOMIC") {
            return self.atomic_body();
        }
        self.clause("RETURN", Self::expr)?;
        Ok(())
    }

    /// Reads what follows `BEGIN ATOMIC`.
    fn atomic_body(&mut self) -> Result<()> {
        while !self.accept("END") {
            if self.at("BEGIN") {
                return Err(self.syntax_error());
            }
            if self.accept("RETURN") {
                self.expr()?;
            } else if !self.at(";") {
                self.nested(Self::any_statement)?;
            }
            self.expect(";")?;
        }
        Ok(())
    }

    /// Reads an option that `ALTER` cannot change, and says whether one came next.
    fn new_routine_option(&mut self) -> Result<bool> {
        if self.accept("AS") {
            self.string()?;
            self.clause(",", Self::string)?;
        } else if self.accept("LANGUAGE") {
            self.word_or_string()?;
        } else if self.accept("TRANSFORM") {
            self.list(|parser| {
                parser.expect("FOR TYPE")?;
                parser.type_name()
            })?;
        } else {
            return Ok(self.accept("WINDOW"));
        }
        Ok(true)
    }

    /// Reads an option that `ALTER` can change, and says whether one came next.
    fn routine_option(&mut self) -> Result<bool> {
        if self.accept("COST") || self.accept("ROWS") {
            self.signed_number()?;
        } else if self.accept("SUPPORT") {
            self.object_name()?;
        } else if self.accept("PARALLEL") {
            self.name()?;
        } else if self.accept("SET") {
            self.setting()?;
        } else if self.accept("RESET") {
            self.setting_or_all()?;
        } else {
            return Ok(self.accept_any(&FLAGS).is_some());
        }
        Ok(true)
    }

    pub(super) fn alter_routine(&mut self) -> Result<()> {
        if !self.routine_option()? {
            return Err(self.syntax_error());
        }
        while self.routine_option()? {}
        self.accept("RESTRICT");
        Ok(())
    }

    /// Reads the name of a function or a procedure, with the parameters that may follow it.
    pub(super) fn function_signature(&mut self) -> Result<()> {
        if self.at_name() && !self.at_function_name() && !self.peek_ahead(1).is(".") {
            self.advance();
            return Ok(());
        }
        self.function_name()?;
        if self.at("(") {
            self.parenthesized_items(Self::parameter)?;
        }
        Ok(())
    }

    pub(super) fn create_aggregate(&mut self) -> Result<()> {
        self.function_name()?;
        // The old syntax has the argument's type among the options.
        let is_old = self.peek_ahead(1).kind != TokenKind::Symbol && self.peek_ahead(2).is("=");
        if is_old {
            return self.full_definition();
        }
        self.aggregate_parameters()?;
        self.definition()
    }

    pub(super) fn aggregate_signature(&mut self) -> Result<()> {
        self.function_name()?;
        self.aggregate_parameters()
    }

    fn aggregate_parameters(&mut self) -> Result<()> {
        if self.accept("( * )") {
            return Ok(());
        }
        self.expect("(")?;
        if !self.at("ORDER BY") {
            self.list(Self::parameter)?;
        }
        self.list_clause("ORDER BY", Self::parameter)?;
        self.expect(")")
    }
}
