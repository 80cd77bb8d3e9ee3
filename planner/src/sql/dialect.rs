//! `sqlparser`'s PostgreSQL dialect, corrected where it parses otherwise than PostgreSQL.

use std::any::TypeId;
use std::cell::Cell;

use sqlparser::ast::Expr;
use sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};

#[derive(Debug)]
pub(super) struct Covey {
    /// The parser tries some constructs in several ways, so nesting them can take it exponential time.
    attempts_left: Cell<usize>,
}

impl Covey {
    pub(super) fn for_tokens(count: usize) -> Self {
        Self { attempts_left: Cell::new(100_000 + 8 * count) }
    }

    pub(super) fn has_given_up(&self) -> bool {
        self.attempts_left.get() == 0
    }
}

macro_rules! as_in_postgresql {
    ($($switch:ident)*; $(fn $method:ident($argument:ident: $type:ty) -> $result:ty;)*) => {
        $(fn $switch(&self) -> bool {
            PostgreSqlDialect {}.$switch()
        })*
        $(fn $method(&self, $argument: $type) -> $result {
            PostgreSqlDialect {}.$method($argument)
        })*
    };
}

impl Dialect for Covey {
    as_in_postgresql! {
        allow_extract_custom allow_extract_single_quotes supports_array_typedef_with_brackets
        supports_bitwise_shift_operators supports_comma_separated_trim supports_empty_projections
        supports_filter_during_aggregation supports_geometric_types supports_group_by_expr supports_insert_table_alias
        supports_interval_options supports_nested_comments
        supports_notnull_operator supports_numeric_literal_underscores supports_string_escape_constant
        supports_unicode_string_literal;
        fn is_delimited_identifier_start(character: char) -> bool;
        fn is_identifier_start(character: char) -> bool;
        fn is_identifier_part(character: char) -> bool;
        fn is_custom_operator_part(character: char) -> bool;
        fn get_next_precedence(parser: &Parser) -> Option<Result<u8, ParserError>>;
        fn prec_value(precedence: Precedence) -> u8;
    }

    fn dialect(&self) -> TypeId {
        TypeId::of::<PostgreSqlDialect>()
    }

    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        matches!(keyword, Keyword::NOT | Keyword::CASE | Keyword::CAST)
            || PostgreSqlDialect {}.is_reserved_for_identifier(keyword)
    }

    fn parse_prefix(&self, _: &mut Parser) -> Option<Result<Expr, ParserError>> {
        let left = self.attempts_left.replace(self.attempts_left.get().saturating_sub(1));
        (left == 0).then_some(Err(ParserError::RecursionLimitExceeded))
    }

    /// `sqlparser` takes all of `b AND c` as the operand in `a IS DISTINCT FROM b AND c`.
    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        let test = if parser.parse_keywords(&[Keyword::IS, Keyword::DISTINCT, Keyword::FROM]) {
            Expr::IsDistinctFrom
        } else if parser.parse_keywords(&[Keyword::IS, Keyword::NOT, Keyword::DISTINCT, Keyword::FROM]) {
            Expr::IsNotDistinctFrom
        } else {
            return None;
        };
        Some(parser.parse_subexpr(precedence).map(|right| test(Box::new(left.clone()), Box::new(right))))
    }
}
