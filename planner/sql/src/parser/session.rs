//! Statements about the session: its settings, prepared statements and notifications.

use super::Parser;
use super::tokens::unbuilt_statement;
use crate::ast::{Control, Discarded, Expr, Kind};
use crate::error::{Result, SqlState};
use crate::lexer::TokenKind;
use crate::names::quoted_if_needed;

const TIME_ZONE: &str = "timezone";
const SEARCH_PATH: &str = "search_path";
const SESSION_AUTHORIZATION: &str = "session_authorization";

/// A setting, and the value that a statement gives it. No value means the default.
pub(super) struct Setting {
    pub(super) name: String,
    pub(super) value: Option<String>,
}

impl Parser<'_> {
    /// Whether the next word is a setting's name, though it could begin a phrase.
    fn at_setting_name(&self) -> bool {
        self.peek_ahead(1).is_any(&["TO", "=", ".", "FROM"])
    }

    pub(super) fn set(&mut self) -> Result<Kind> {
        self.expect("SET")?;
        if !self.at_setting_name() && self.accept("CONSTRAINTS") {
            if !self.accept("ALL") {
                self.list(Self::relation_name)?;
            }
            self.expect_any(&["DEFERRED", "IMMEDIATE"])?;
            return unbuilt_statement("SET CONSTRAINTS");
        }
        let has_scope = !self.at_setting_name()
            && !self.at_any(&["SESSION AUTHORIZATION", "SESSION CHARACTERISTICS AS"]);
        let is_local = has_scope && self.accept_any(&["LOCAL", "SESSION"]) == Some("LOCAL");
        if let Some(control) = self.transaction_setting()? {
            return Ok(Kind::Control(control));
        }
        let Setting { name, value } = self.setting()?;
        Ok(Kind::Set {
            name,
            value,
            is_local,
        })
    }

    /// Reads what may follow `SET` to give transactions their modes.
    pub(super) fn transaction_setting(&mut self) -> Result<Option<Control>> {
        if self.accept("SESSION CHARACTERISTICS AS TRANSACTION") {
            return Ok(Some(Control::SetDefaults(self.transaction_modes()?)));
        }
        if self.at_setting_name() || self.at("TRANSACTION SNAPSHOT") || !self.accept("TRANSACTION")
        {
            return Ok(None);
        }
        Ok(Some(Control::SetTransaction(self.transaction_modes()?)))
    }

    /// Reads what follows `SET`. Some settings have a phrase of their own.
    pub(super) fn setting(&mut self) -> Result<Setting> {
        if self.at_setting_name() {
            return self.named_setting();
        }
        let name;
        let mut value = None;
        if self.accept("TIME ZONE") {
            name = TIME_ZONE;
            value = self.time_zone()?;
        } else if self.accept("SCHEMA") {
            name = SEARCH_PATH;
            value = Some(quoted_if_needed(&self.string()?));
        } else if self.accept("NAMES") {
            name = "client_encoding";
            if !self.accept("DEFAULT") && self.at_kind(TokenKind::String) {
                value = Some(self.string()?);
            }
        } else if self.accept("ROLE") {
            name = "role";
            value = Some(self.word_or_string()?);
        } else if self.accept("SESSION AUTHORIZATION") {
            name = SESSION_AUTHORIZATION;
            if !self.accept("DEFAULT") {
                value = Some(self.word_or_string()?);
            }
        } else if self.accept("XML OPTION") {
            name = "xmloption";
            value = Some(self.expect_any(&["DOCUMENT", "CONTENT"])?.to_lowercase());
        } else if let Some(phrase) = self.accept_any(&["CATALOG", "TRANSACTION SNAPSHOT"]) {
            self.unbuilt(format_args!("SET {phrase}"));
            name = phrase;
            value = Some(self.string()?);
        } else {
            return self.named_setting();
        }
        let name = name.into();
        Ok(Setting { name, value })
    }

    pub(super) fn setting_name(&mut self) -> Result<String> {
        let mut parts = vec![self.name()?];
        while self.accept(".") {
            parts.push(self.name()?);
        }
        Ok(parts.join(".").to_lowercase())
    }

    fn named_setting(&mut self) -> Result<Setting> {
        let name = self.setting_name()?;
        let mut value = None;
        if self.accept("FROM CURRENT") {
            self.unbuilt("SET ... FROM CURRENT");
        } else {
            value = self.setting_value(&name)?;
        }
        Ok(Setting { name, value })
    }

    /// Reads `TO` or `=`, and the value. A list becomes one text.
    pub(super) fn setting_value(&mut self, name: &str) -> Result<Option<String>> {
        self.expect_any(&["TO", "="])?;
        if self.accept("DEFAULT") {
            return Ok(None);
        }
        let mut values = self.list(Self::option_value)?;
        if name == SEARCH_PATH {
            values = values
                .iter()
                .map(|schema| quoted_if_needed(schema))
                .collect();
        }
        Ok(Some(values.join(", ")))
    }

    /// Reads what follows `SET TIME ZONE`.
    fn time_zone(&mut self) -> Result<Option<String>> {
        if self.accept("DEFAULT") || self.accept("LOCAL") {
            return Ok(None);
        }
        let zone = if self.at("INTERVAL") {
            self.time_zone_interval()?
        } else if self.at_signed_number() {
            self.signed_number()?
        } else if self.at_identifier() {
            self.identifier()?
        } else {
            self.string()?
        };
        Ok(Some(zone))
    }

    fn time_zone_interval(&mut self) -> Result<String> {
        const HOURS: u8 = 3;
        const MINUTES: u8 = 4;
        let start = self.offset();
        let Expr::TypedString(interval, literal) = self.typed_string()? else {
            return Err(self.syntax_error());
        };
        let is_bare_number = literal.text.trim().parse::<f64>().is_ok();
        let unit = match interval.interval_fields.map(|fields| fields.into_inner()) {
            None => "",
            Some((HOURS, HOURS)) if is_bare_number => " hours",
            Some((HOURS | MINUTES, MINUTES)) if is_bare_number => " minutes",
            Some((HOURS | MINUTES, HOURS | MINUTES)) => "",
            Some(_) => {
                let message = "time zone interval must be HOUR or HOUR TO MINUTE";
                return Err(SqlState::SYNTAX_ERROR.error(message).at(start));
            }
        };
        Ok(format!("INTERVAL '{}{unit}'", literal.text))
    }

    /// Reads what follows `RESET` or `SHOW`. It gives `None` for `ALL`.
    pub(super) fn setting_or_all(&mut self) -> Result<Option<String>> {
        if self.accept("ALL") {
            return Ok(None);
        }
        let phrased = self.accept_choice(&[
            ("TIME ZONE", TIME_ZONE),
            ("TRANSACTION ISOLATION LEVEL", "transaction_isolation"),
            ("SESSION AUTHORIZATION", SESSION_AUTHORIZATION),
        ]);
        match phrased {
            Some(name) => Ok(Some(name.into())),
            None => self.setting_name().map(Some),
        }
    }

    pub(super) fn reset(&mut self) -> Result<Kind> {
        self.expect("RESET")?;
        self.setting_or_all().map(Kind::Reset)
    }

    pub(super) fn show(&mut self) -> Result<Kind> {
        self.expect("SHOW")?;
        self.setting_or_all().map(Kind::Show)
    }

    pub(super) fn prepare(&mut self) -> Result<Kind> {
        self.expect("PREPARE")?;
        if self.peek_ahead(1).kind == TokenKind::String && self.accept("TRANSACTION") {
            self.string()?;
            return unbuilt_statement("PREPARE TRANSACTION");
        }
        let name = self.name()?;
        let types = self.optional_list(Self::type_name)?;
        self.expect("AS")?;
        Ok(Kind::Prepare {
            name,
            types,
            statement: self.inner_statement(Self::data_statement)?,
        })
    }

    pub(super) fn execute(&mut self) -> Result<Kind> {
        self.expect("EXECUTE")?;
        Ok(Kind::Execute {
            name: self.name()?,
            args: self.optional_list(Self::expr)?,
        })
    }

    pub(super) fn deallocate(&mut self) -> Result<Kind> {
        self.expect("DEALLOCATE")?;
        if !self.ends_after(1) {
            self.accept("PREPARE");
        }
        self.name_or_all().map(Kind::Deallocate)
    }

    /// Gives `None` for `ALL`.
    pub(super) fn name_or_all(&mut self) -> Result<Option<String>> {
        if self.accept("ALL") {
            return Ok(None);
        }
        self.name().map(Some)
    }

    pub(super) fn discard(&mut self) -> Result<Kind> {
        self.expect("DISCARD")?;
        let discarded = self.expect_choice(&[
            ("ALL", Discarded::All),
            ("PLANS", Discarded::Plans),
            ("SEQUENCES", Discarded::Sequences),
            ("TEMP", Discarded::Temp),
            ("TEMPORARY", Discarded::Temp),
        ])?;
        Ok(Kind::Discard(discarded))
    }

    pub(super) fn listen(&mut self) -> Result<Kind> {
        self.expect("LISTEN")?;
        self.name()?;
        unbuilt_statement("LISTEN")
    }

    pub(super) fn notify(&mut self) -> Result<Kind> {
        self.expect("NOTIFY")?;
        self.name()?;
        self.clause(",", Self::string)?;
        unbuilt_statement("NOTIFY")
    }

    pub(super) fn unlisten(&mut self) -> Result<Kind> {
        self.expect("UNLISTEN")?;
        if !self.accept("*") {
            self.name()?;
        }
        Ok(Kind::Unlisten)
    }

    pub(super) fn load(&mut self) -> Result<Kind> {
        self.expect("LOAD")?;
        self.string()?;
        unbuilt_statement("LOAD")
    }
}
