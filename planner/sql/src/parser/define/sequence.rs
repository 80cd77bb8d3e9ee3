//! The options of a sequence.

use crate::ast::SequenceOptions;
use crate::error::Result;
use crate::parser::Parser;

const OPTIONS: [&str; 15] = [
    "AS",
    "CACHE",
    "CYCLE",
    "NO CYCLE",
    "INCREMENT",
    "MAXVALUE",
    "NO MAXVALUE",
    "MINVALUE",
    "NO MINVALUE",
    "OWNED BY",
    "SEQUENCE NAME",
    "START",
    "RESTART",
    "LOGGED",
    "UNLOGGED",
];

impl Parser<'_> {
    pub(super) fn at_sequence_option(&self) -> bool {
        self.at_any(&OPTIONS)
    }

    /// Reads as many options as come next.
    pub(super) fn sequence_options(&mut self) -> Result<SequenceOptions> {
        let mut options = SequenceOptions::default();
        while self.at_sequence_option() {
            self.sequence_option(&mut options)?;
        }
        Ok(options)
    }

    /// Reads one option into `options`, and gives its words.
    pub(super) fn sequence_option(
        &mut self,
        options: &mut SequenceOptions,
    ) -> Result<&'static str> {
        let words = self.expect_any(&OPTIONS)?;
        match words {
            "AS" => options.data_type = Some(self.simple_type_name()?),
            "CYCLE" => options.cycles = Some(true),
            "NO CYCLE" => options.cycles = Some(false),
            "INCREMENT" => {
                self.accept("BY");
                options.increment = Some(self.big_integer()?);
            }
            "MAXVALUE" => options.max = Some(Some(self.big_integer()?)),
            "NO MAXVALUE" => options.max = Some(None),
            "MINVALUE" => options.min = Some(Some(self.big_integer()?)),
            "NO MINVALUE" => options.min = Some(None),
            "OWNED BY" => {
                let column = self.object_name()?;
                let is_none = column.as_unqualified() == Some("none");
                options.owner = Some(if is_none { None } else { Some(column) });
            }
            "SEQUENCE NAME" => options.name = Some(self.object_name()?),
            "START" => {
                self.accept("WITH");
                options.start = Some(self.big_integer()?);
            }
            "RESTART" if self.accept("WITH") || self.at_signed_number() => {
                options.restart = Some(Some(self.big_integer()?));
            }
            "RESTART" => options.restart = Some(None),
            "LOGGED" | "UNLOGGED" => {
                self.unbuilt(format_args!("{words} among the options of a sequence"))
            }
            // Values are drawn as they are needed, which every size of a cache allows.
            _ => {
                self.big_integer()?;
            }
        }
        Ok(words)
    }
}
