//! `sqlparser`'s PostgreSQL dialect, corrected where it parses otherwise than PostgreSQL.

use std::any::TypeId;
use std::cell::Cell;

use sqlparser::ast::{BinaryOperator, Expr, TypedString, UnaryOperator};
use sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::{is_word, string_literal, take_words};

#[derive(Debug)]
pub(super) struct Covey {
    /// The parser tries some constructs in several ways, so nesting them can take it exponential time.
    attempts_left: Cell<usize>,
}

impl Covey {
    pub(super) fn for_tokens(count: usize) -> Self {
        Self {
            attempts_left: Cell::new(100_000 + 8 * count),
        }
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
        fn prec_value(precedence: Precedence) -> u8;
    }

    fn supports_named_fn_args_with_assignment_operator(&self) -> bool {
        true
    }

    fn dialect(&self) -> TypeId {
        TypeId::of::<PostgreSqlDialect>()
    }

    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        matches!(keyword, Keyword::NOT | Keyword::CASE | Keyword::CAST)
            || PostgreSqlDialect {}.is_reserved_for_identifier(keyword)
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        if self
            .attempts_left
            .replace(self.attempts_left.get().saturating_sub(1))
            == 0
        {
            return Some(Err(ParserError::RecursionLimitExceeded));
        }
        // A sign binds more tightly than `^`, and the other operators less tightly than `+`.
        let (sign, other) = (
            self.prec_value(Precedence::AtTz),
            self.prec_value(Precedence::PgOther),
        );
        let (op, precedence) = match &parser.peek_token_ref().token {
            Token::Minus => (UnaryOperator::Minus, sign),
            Token::Plus => (UnaryOperator::Plus, sign),
            Token::Tilde => (UnaryOperator::BitwiseNot, other),
            Token::AtSign => (UnaryOperator::PGAbs, other),
            Token::PGSquareRoot => (UnaryOperator::PGSquareRoot, other),
            Token::PGCubeRoot => (UnaryOperator::PGCubeRoot, other),
            word if is_word(word, "ROW") && parser.peek_nth_token_ref(1).token == Token::LParen => {
                return Some(row(parser));
            }
            Token::Word(word)
                if word.quote_style.is_none() && begins_typed_string(parser, &word.value) =>
            {
                return Some(typed_string(parser));
            }
            _ => return None,
        };
        parser.advance_token();
        Some(
            parser
                .parse_subexpr(precedence)
                .map(|operand| Expr::UnaryOp {
                    op,
                    expr: Box::new(operand),
                }),
        )
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        use Token::*;
        match parser.peek_token_ref().token {
            Tilde
            | TildeAsterisk
            | ExclamationMarkTilde
            | ExclamationMarkTildeAsterisk
            | DoubleTilde
            | DoubleTildeAsterisk
            | ExclamationMarkDoubleTilde
            | ExclamationMarkDoubleTildeAsterisk => Some(Ok(self.prec_value(Precedence::PgOther))),
            _ => PostgreSqlDialect {}.get_next_precedence(parser),
        }
    }

    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        // `sqlparser` takes all of `b AND c` as the operand in `a IS DISTINCT FROM b AND c`.
        let test = if parser.parse_keywords(&[Keyword::IS, Keyword::DISTINCT, Keyword::FROM]) {
            Expr::IsDistinctFrom
        } else if parser.parse_keywords(&[
            Keyword::IS,
            Keyword::NOT,
            Keyword::DISTINCT,
            Keyword::FROM,
        ]) {
            Expr::IsNotDistinctFrom
        } else {
            let is_negated = take_words(parser, &["NOT", "BETWEEN", "SYMMETRIC"]);
            return (is_negated || take_words(parser, &["BETWEEN", "SYMMETRIC"]))
                .then(|| either_way(parser, left, is_negated));
        };
        Some(
            parser
                .parse_subexpr(precedence)
                .map(|right| test(Box::new(left.clone()), Box::new(right))),
        )
    }
}

fn is_string(parser: &Parser, ahead: usize) -> bool {
    string_literal(&parser.peek_nth_token_ref(ahead).token).is_some()
}

/// `sqlparser` takes some types' names for columns, or with a modifier for calls, and the string for an alias.
fn begins_typed_string(parser: &Parser, word: &str) -> bool {
    let ahead = |count| &parser.peek_nth_token_ref(count).token;
    let has_modifier = matches!(
        [ahead(1), ahead(2), ahead(3)],
        [Token::LParen, Token::Number(..), Token::RParen]
    );
    // With no precision, an interval's fields may follow the string.
    let is_before_string = if has_modifier {
        is_string(parser, 4)
    } else {
        is_string(parser, 1) && !word.eq_ignore_ascii_case("interval")
    };
    is_before_string && crate::syntax::type_name::is_type_name(&word.to_lowercase())
}

fn typed_string(parser: &mut Parser) -> Result<Expr, ParserError> {
    let data_type = parser.parse_data_type()?;
    Ok(Expr::TypedString(TypedString {
        data_type,
        value: parser.parse_value()?,
        uses_odbc_syntax: false,
    }))
}

/// `ROW(…)` may have one member, or none.
fn row(parser: &mut Parser) -> Result<Expr, ParserError> {
    (0..2).for_each(|_| parser.advance_token());
    let members = parser.parse_comma_separated0(Parser::parse_expr, Token::RParen)?;
    parser
        .expect_token(&Token::RParen)
        .map(|_| Expr::Tuple(members))
}

/// What follows `BETWEEN SYMMETRIC`.
fn either_way(parser: &mut Parser, value: &Expr, negated: bool) -> Result<Expr, ParserError> {
    let forward = parser.parse_between(value.clone(), negated)?;
    let mut backward = forward.clone();
    if let Expr::Between { low, high, .. } = &mut backward {
        std::mem::swap(low, high);
    }
    let op = if negated {
        BinaryOperator::And
    } else {
        BinaryOperator::Or
    };
    Ok(Expr::Nested(Box::new(Expr::BinaryOp {
        left: Box::new(forward),
        op,
        right: Box::new(backward),
    })))
}
