//! A function that changes the cluster is a statement of its own, though it is written as a query.

use sqlparser::ast;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{enclosed, keyword, name, take_word, whole};
use crate::error::Result;

pub const MANAGEMENT_FUNCTIONS: [&str; 22] = [
    "analyze_statistics",
    "cancel_rebalance_cluster",
    "clear_config_parameter",
    "clear_data_depot",
    "clear_depot_pin_policy_table",
    "designer_deploy",
    "do_tm_task",
    "drop_partitions",
    "export_objects",
    "load_time_zones",
    "make_ahm_now",
    "mark_design_ksafe",
    "purge",
    "purge_table",
    "rebalance_cluster",
    "rebalance_shards",
    "refresh",
    "remove_node",
    "reshard_database",
    "set_config_parameter",
    "set_depot_pin_policy_table",
    "start_refresh",
];

#[derive(Debug)]
pub struct Manage {
    pub function: String,
    pub args: Vec<ast::Expr>,
    /// The name of its result.
    pub column: String,
}

/// `tokens` follow `SELECT`.
pub(super) fn parse(tokens: &[TokenWithSpan]) -> Option<Manage> {
    let function = keyword(&tokens.first()?.token)?.to_lowercase();
    let call = |parser: &mut Parser| -> Result<_> {
        let args = enclosed(parser, |parser| {
            Ok(parser.parse_comma_separated0(Parser::parse_expr, Token::RParen)?)
        })?;
        let has_alias = take_word(parser, "AS") || parser.peek_token_ref().token != Token::EOF;
        Ok(Manage {
            column: if has_alias {
                name(parser)?
            } else {
                function.clone()
            },
            function: function.clone(),
            args,
        })
    };
    MANAGEMENT_FUNCTIONS
        .contains(&function.as_str())
        .then(|| whole(&tokens[1..], call).ok())?
}

/// What follows `ANALYZE` or `VACUUM`. Their options have no meaning here.
pub(super) fn upkeep(parser: &mut Parser, tag: &'static str) -> Result<super::Kind> {
    if parser.consume_token(&Token::LParen) {
        while ![Token::RParen, Token::EOF].contains(&parser.next_token().token) {}
    }
    while ["FULL", "FREEZE", "VERBOSE", "ANALYZE"]
        .iter()
        .any(|word| take_word(parser, word))
    {}
    let table = |parser: &mut Parser| {
        let name = parser.parse_object_name(false)?;
        (parser.peek_token_ref().token == Token::LParen)
            .then(|| enclosed(parser, super::names))
            .transpose()
            .map(|_| name)
    };
    let names = (parser.peek_token_ref().token != Token::EOF)
        .then(|| super::listed(parser, table))
        .transpose()?;
    Ok(super::Kind::Upkeep {
        tag,
        names: names.unwrap_or_default(),
    })
}
