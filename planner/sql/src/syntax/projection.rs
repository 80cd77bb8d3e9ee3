//! `CREATE`, `ALTER` and `DROP PROJECTION`.

use sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArguments, ObjectName, WindowType,
};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan, Whitespace};

use super::define::{Define, cascades, object_names};
use super::design::{Design, encoding};
use super::respell::LIMIT_OVER;
use super::stored::{Written, written};
use super::{
    enclosed, expect_word, is_word, keyword, listed, name, name_parts, take_word, take_words,
};
use crate::error::{Error, Result, bail};

/// The name that stands for the hint with which Vertica marks the projections that it exports.
const EXPORT_MARK: &str = "exported projection";

#[derive(Debug)]
pub struct CreateProjection {
    pub name: ObjectName,
    pub if_not_exists: bool,
    pub is_exported: bool,
    /// Each column's name and encoding, if they are listed.
    pub labels: Vec<(String, Option<String>)>,
    /// With their aliases. `None` is `*`.
    pub items: Vec<Option<(Written<ast::Expr>, Option<String>)>>,
    pub table: ObjectName,
    pub group_by: Vec<ast::Expr>,
    pub first_rows: Option<(ast::Expr, ast::WindowSpec)>,
    pub design: Design,
}

/// Hints are comments, but for this one.
pub(super) fn keep_export_marks(tokens: &mut [TokenWithSpan]) {
    let mut is_in_heading = false;
    let mut previous = &mut Token::EOF;
    for TokenWithSpan { token, .. } in tokens {
        if let Token::Whitespace(Whitespace::MultiLineComment(text)) = token
            && is_in_heading
            && text.starts_with('+')
            && ["basename", "createtype"]
                .iter()
                .any(|hint| text.to_lowercase().contains(hint))
        {
            *token = Token::make_word(EXPORT_MARK, Some('"'));
        } else if !matches!(token, Token::Whitespace(_)) {
            is_in_heading = is_word(token, "PROJECTION") && is_word(previous, "CREATE")
                || is_in_heading && *token != Token::LParen && !is_word(token, "AS");
            previous = token;
        }
    }
}

fn take_export_marks(parser: &mut Parser) -> bool {
    let is_mark = |parser: &Parser| matches!(&parser.peek_token_ref().token, Token::Word(word) if word.value == EXPORT_MARK);
    std::iter::from_fn(|| is_mark(parser).then(|| parser.advance_token())).count() > 0
}

/// The count and the window, if this is the `n OVER (…)` of a `LIMIT`.
pub fn limit_over(limit: &ast::Expr) -> Option<(&ast::Expr, &WindowType)> {
    let ast::Expr::Function(ast::Function {
        name,
        args: FunctionArguments::List(list),
        over: Some(over),
        ..
    }) = limit
    else {
        return None;
    };
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(count))] = &list.args[..] else {
        return None;
    };
    (name_parts(name) == [LIMIT_OVER]).then_some((count, over))
}

/// The parser is just past `PROJECTION`.
pub(super) fn parse(verb: &str, parser: &mut Parser) -> Result<Define> {
    if verb == "CREATE" {
        return Ok(Define::CreateProjection(Box::new(create(parser)?)));
    }
    let if_exists = take_words(parser, &["IF", "EXISTS"]);
    if verb == "DROP" {
        let names = object_names(parser)?;
        // Nothing depends on a projection.
        cascades(parser);
        return Ok(Define::DropProjections { names, if_exists });
    }
    let old = parser.parse_object_name(false)?;
    expect_word(parser, "RENAME").and_then(|()| expect_word(parser, "TO"))?;
    Ok(Define::RenameProjection {
        old,
        new: name(parser)?,
        if_exists,
    })
}

fn create(parser: &mut Parser) -> Result<CreateProjection> {
    let (is_marked, if_not_exists) = (
        take_export_marks(parser),
        take_words(parser, &["IF", "NOT", "EXISTS"]),
    );
    let own_name = parser.parse_object_name(false)?;
    let is_marked = take_export_marks(parser) || is_marked;
    let labels = if parser.peek_token_ref().token == Token::LParen {
        enclosed(parser, labels)?
    } else {
        Vec::new()
    };
    expect_word(parser, "AS").and_then(|()| expect_word(parser, "SELECT"))?;
    refuse_clauses(parser, &["DISTINCT"])?;
    let items = listed(parser, item)?;
    expect_word(parser, "FROM")?;
    if parser.peek_token_ref().token == Token::LParen {
        return Err(Error::unsupported("a subquery in a projection"));
    }
    let table = parser.parse_object_name(false)?;
    alias(parser)?;
    if parser.peek_token_ref().token == Token::Comma {
        return Err(Error::unsupported("JOIN in a projection"));
    }
    refuse_clauses(
        parser,
        &[
            "JOIN", "INNER", "LEFT", "RIGHT", "FULL", "CROSS", "NATURAL", "WHERE",
        ],
    )?;
    let is_grouped = take_words(parser, &["GROUP", "BY"]);
    let group_by = if is_grouped {
        parser.parse_comma_separated(Parser::parse_expr)?
    } else {
        Vec::new()
    };
    refuse_clauses(parser, &["HAVING", "UNION", "INTERSECT", "EXCEPT"])?;

    let mut design = Design::default();
    design.parse(parser)?;
    let first_rows = match take_word(parser, "LIMIT")
        .then(|| parser.parse_expr())
        .transpose()?
        .as_ref()
        .map(limit_over)
    {
        None => None,
        Some(Some((count, WindowType::WindowSpec(window)))) => {
            Some((count.clone(), window.clone()))
        }
        Some(_) => bail!(
            SYNTAX_ERROR,
            "LIMIT in a projection needs OVER (PARTITION BY … ORDER BY …)"
        ),
    };
    design.parse(parser)?;
    if design.partition_by.is_some() {
        return Err(Error::unsupported("PARTITION BY in a projection")
            .with_hint("It has its table's partitions."));
    }
    let is_exported = is_marked || design.is_copy;
    Ok(CreateProjection {
        name: own_name,
        if_not_exists,
        is_exported,
        labels,
        items,
        table,
        group_by,
        first_rows,
        design,
    })
}

fn refuse_clauses(parser: &Parser, words: &[&str]) -> Result<()> {
    match keyword(&parser.peek_token_ref().token).filter(|word| words.contains(&word.as_str())) {
        Some(word) => Err(Error::unsupported(format_args!("{word} in a projection"))
            .with_hint("A projection is made from all the rows of one table.")),
        None => Ok(()),
    }
}

/// Columns that are `GROUPED` are stored apart like any others.
fn labels(parser: &mut Parser) -> Result<Vec<(String, Option<String>)>> {
    let label = |parser: &mut Parser| Ok((name(parser)?, encoding(parser)?));
    let group = |parser: &mut Parser| match parser.peek_nth_token_ref(1).token == Token::LParen {
        true => expect_word(parser, "GROUPED")
            .and_then(|()| enclosed(parser, |parser| listed(parser, label))),
        false => Ok(vec![label(parser)?]),
    };
    Ok(listed(parser, group)?.concat())
}

fn item(parser: &mut Parser) -> Result<Option<(Written<ast::Expr>, Option<String>)>> {
    if let [Token::Word(_), Token::Period, Token::Mul] = parser.peek_tokens() {
        (0..2).for_each(|_| parser.advance_token());
    }
    if parser.consume_token(&Token::Mul) {
        return Ok(None);
    }
    Ok(Some((
        written(parser, |parser| Ok(parser.parse_expr()?))?,
        alias(parser)?,
    )))
}

fn alias(parser: &mut Parser) -> Result<Option<String>> {
    const CLAUSES: &str = "FROM WHERE GROUP HAVING ORDER LIMIT SEGMENTED UNSEGMENTED KSAFE ALL PARTITION \
        JOIN INNER LEFT RIGHT FULL CROSS NATURAL UNION INTERSECT EXCEPT";
    let next = &parser.peek_token_ref().token;
    let is_name = matches!(next, Token::Word(_))
        && !CLAUSES.split_whitespace().any(|word| is_word(next, word));
    (take_word(parser, "AS") || is_name)
        .then(|| name(parser))
        .transpose()
}
