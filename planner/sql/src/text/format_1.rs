//! Rewrites SQL that was stored in format version 1, so that it keeps its meaning.
//!
//! That release had a laxer grammar than PostgreSQL's. A few of its texts are still well formed but
//! would mean something else, and those are rewritten by their tokens. The others are repaired at
//! each token where the parser stops. A text that cannot be repaired is left as it was.

use super::{closing, replace_spans};
use crate::keywords::Category;
use crate::lexer::{Span, Token, TokenKind, tokenize};
use crate::names::quoted;
use crate::parser::{StoredForm, stopping_token};
use crate::types::type_with_internal_name;

/// New texts for some spans of a text.
type Edit = Vec<(Span, String)>;

/// Gives a text that means what this one meant in format version 1. A second pass changes nothing.
pub fn upgraded_from_format_1(text: &str, form: StoredForm) -> String {
    repaired(text, form).unwrap_or_else(|| text.into())
}

fn repaired(text: &str, form: StoredForm) -> Option<String> {
    let mut text = replace_spans(text, Tokens(&tokenize(text).ok()?).changed_meanings());
    while let Some(stop) = stopping_token(&text, form) {
        let tokens = tokenize(&text).ok()?;
        // Each repair leaves fewer tokens unread, so the loop ends.
        let gets_further = |candidate: &String| match stopping_token(candidate, form) {
            Some(new_stop) => tokenize(candidate)
                .is_ok_and(|new_tokens| new_tokens.len() - new_stop < tokens.len() - stop),
            None => true,
        };
        let repairs = Tokens(&tokens).repairs(stop, form);
        let mut candidates = repairs.into_iter().map(|edit| replace_spans(&text, edit));
        let candidate = candidates.find(gets_further)?;
        text = candidate;
    }
    Some(text)
}

#[derive(Clone, Copy)]
struct Tokens<'t, 'a>(&'t [Token<'a>]);

impl Tokens<'_, '_> {
    /// Whether the token so many before this index is one of these.
    fn is_before(self, index: usize, count: usize, texts: &[&str]) -> bool {
        index
            .checked_sub(count)
            .is_some_and(|index| self.is(index, texts))
    }

    fn is(self, index: usize, texts: &[&str]) -> bool {
        self.0.get(index).is_some_and(|token| token.is_any(texts))
    }

    /// Finds the innermost parenthesis or bracket that is open before this index.
    fn opening(self, index: usize) -> Option<usize> {
        let mut depth = 0;
        for (index, token) in self.0[..index].iter().enumerate().rev() {
            match token.syntax() {
                ")" | "]" => depth += 1,
                "(" | "[" if depth == 0 => return Some(index),
                "(" | "[" => depth -= 1,
                _ => {}
            }
        }
        None
    }

    fn replace(self, index: usize, text: impl Into<String>) -> Edit {
        vec![(self.0[index].span, text.into())]
    }

    fn insert_before(self, index: usize, text: &str) -> Edit {
        let start = self.0[index].span.start;
        vec![(Span { start, end: start }, text.into())]
    }

    fn insert_after(self, index: usize, text: &str) -> Edit {
        let end = self.0[index].span.end;
        vec![(Span { start: end, end }, text.into())]
    }

    fn parenthesize(self, first: usize, last: usize) -> Edit {
        [self.insert_before(first, "("), self.insert_after(last, ")")].concat()
    }

    fn quote(self, index: usize) -> Edit {
        self.replace(index, quoted(&self.0[index].text, '"'))
    }

    /// Gives the edits for all that is well formed today, but had another meaning.
    fn changed_meanings(self) -> Edit {
        let edits = (0..self.0.len()).filter_map(|index| match self.0[index].kind {
            TokenKind::Operator => self.split_operator(index),
            TokenKind::String => self.string_as_alias(index),
            TokenKind::Symbol => self.doubly_limited_query(index),
            // `VALUES ROW(1)` would be a table with an alias.
            _ if self.is(index, &["ROW"]) && self.is_before(index, 1, &["VALUES"]) => {
                Some(self.replace(index, ""))
            }
            _ => self
                .bare_operator(index)
                .or_else(|| self.national_string(index)),
        });
        edits.flatten().collect()
    }

    /// `==` was `=`, and an operator such as `!=` ended before a sign.
    fn split_operator(self, index: usize) -> Option<Edit> {
        const FIRST_PARTS: [&str; 10] = ["==", "!=", "<>", "<=", ">=", "=", "^", "*", "/", "+"];
        let operator = &*self.0[index].text;
        let first = FIRST_PARTS
            .into_iter()
            .find(|first| operator.starts_with(first))?;
        let prefixes = &operator[first.len()..];
        if operator == "^@" || !prefixes.chars().all(|prefix| "+-~@".contains(prefix)) {
            return None;
        }
        let mut text = first.replace("==", "=");
        for prefix in prefixes.chars() {
            text.push(' ');
            text.push(prefix);
        }
        Some(self.replace(index, text))
    }

    /// `OPERATOR(pg_catalog.*)` had the precedence of `*`.
    fn bare_operator(self, index: usize) -> Option<Edit> {
        let [word, open, schema, dot, symbol, close] = self.0.get(index..)?.first_chunk()?;
        let is_qualified = word.is("OPERATOR") && open.is("(") && schema.is("pg_catalog");
        let span = Span {
            start: word.span.start,
            end: close.span.end,
        };
        (is_qualified && dot.is(".") && close.is(")"))
            .then(|| vec![(span, format!(" {} ", symbol.text))])
    }

    /// `N'…'` was a string of no type.
    fn national_string(self, index: usize) -> Option<Edit> {
        let token = &self.0[index];
        (token.is("nchar") && token.span.range().len() == 1).then(|| self.replace(index, ""))
    }

    /// In `total 'x'` and `sum(a) 'x'` the string was an alias, unless the name is a type's.
    fn string_as_alias(self, index: usize) -> Option<Edit> {
        let mut name_end = index;
        if self.is_before(index, 1, &[")"]) {
            name_end = self.opening(index - 1)?;
        }
        let name = &self.0[name_end.checked_sub(1)?];
        let is_alias = matches!(name.kind, TokenKind::Word | TokenKind::QuotedName)
            && type_with_internal_name(&name.text).is_none();
        is_alias.then(|| self.quote(index))
    }

    /// In `(SELECT … LIMIT 5) OFFSET 2`, the outer clause applied to the inner query's result.
    fn doubly_limited_query(self, index: usize) -> Option<Edit> {
        const CLAUSES: [&str; 4] = ["ORDER", "LIMIT", "OFFSET", "FETCH"];
        if !self.is(index, &["("])
            || !self.is(index + 1, &["SELECT", "WITH", "VALUES", "TABLE", "("])
        {
            return None;
        }
        let is_in_call = index >= 2 && self.0[index - 2].kind == TokenKind::Word;
        let begins_query = index == 0 || self.is_before(index, 1, &["("]) && !is_in_call;
        let last = closing(self.0, index)?;
        let has_inner_clause = self.0[index..last]
            .iter()
            .any(|token| token.is_any(&CLAUSES));
        if !begins_query || !has_inner_clause || !self.is(last + 1, &CLAUSES) {
            return None;
        }
        let before = self.insert_before(index, "SELECT * FROM ");
        Some([before, self.insert_after(last, " AS limited")].concat())
    }

    /// Gives the edits that may get the parser past the token where it stopped, the surest first.
    fn repairs(self, stop: usize, form: StoredForm) -> Vec<Edit> {
        let fixed = [
            self.missing_alias(stop),
            self.missing_word(stop),
            self.odd_word(stop),
            self.parenthesized_operand(stop),
        ];
        let mut repairs: Vec<_> = fixed.into_iter().flatten().collect();
        if form == StoredForm::Index
            && let Some(repair) = self.parenthesized_key(stop)
        {
            repairs.push(repair);
        }
        repairs.extend(self.chained_comparisons(stop));
        // Almost any keyword could be a name, and so could a string after `AS`.
        for index in (stop.saturating_sub(2)..self.0.len().min(stop + 1)).rev() {
            if matches!(
                self.0[index].kind,
                TokenKind::Keyword(_) | TokenKind::String
            ) {
                repairs.push(self.quote(index));
            }
        }
        repairs
    }

    /// A subquery in `FROM` needed no alias.
    fn missing_alias(self, stop: usize) -> Option<Edit> {
        if !self.is_before(stop, 1, &[")"]) {
            return None;
        }
        let opening = self.opening(stop - 1)?;
        let is_query = self.is(opening + 1, &["SELECT", "WITH", "VALUES", "TABLE", "("]);
        let may_be_in_from = self.is_before(opening, 1, &["FROM", "JOIN", "LATERAL", ",", "("]);
        let alias = format!(" AS unnamed_{stop}");
        (is_query && may_be_in_from).then(|| self.insert_after(stop - 1, &alias))
    }

    /// `x NOT NULL`, `[1, 2]` and `FETCH FIRST 2 ROWS` each lack a word.
    fn missing_word(self, stop: usize) -> Option<Edit> {
        if self.is(stop, &["NOT"]) && self.is(stop + 1, &["NULL"]) {
            Some(self.insert_before(stop, "IS "))
        } else if self.is_before(stop, 1, &["NOT"]) && self.is(stop, &["NULL"]) {
            Some(self.insert_before(stop - 1, "IS "))
        } else if self.is(stop, &["["]) && !self.is_before(stop, 1, &[")", "]"]) {
            Some(self.insert_before(stop, " ARRAY"))
        } else if self.is_before(stop, 1, &["ROW", "ROWS"]) {
            Some(self.insert_after(stop - 1, " ONLY"))
        } else {
            None
        }
    }

    /// Some clauses and calls could be spelled as other databases have them.
    fn odd_word(self, stop: usize) -> Option<Edit> {
        let token = self.0.get(stop)?;
        if token.is("PERCENT") || token.is("ROW") && self.is_before(stop, 1, &[","]) {
            return Some(self.replace(stop, ""));
        }
        if self.is_before(stop, 2, &["TABLESAMPLE"]) {
            return Some(self.parenthesize(stop, stop));
        }
        let opening = self.opening(stop)?;
        if token.is(",") && self.is_before(opening, 1, &["EXTRACT"]) {
            return Some(self.replace(stop, " FROM "));
        }
        if !token.is_any(&["FROM", "FOR"]) || !self.is_before(opening, 1, &["SUBSTR", "SUBSTRING"])
        {
            return None;
        }
        let is_separator = |index| self.is(index, &[","]) && self.opening(index) == Some(opening);
        let has_start = token.is("FROM") || (opening..stop).any(is_separator);
        Some(self.replace(stop, if has_start { "," } else { ", 1," }))
    }

    /// A call, a row or an array needed no parentheses before a subscript or a field.
    fn parenthesized_operand(self, stop: usize) -> Option<Edit> {
        if !self.is(stop, &["[", "."]) || !self.is_before(stop, 1, &[")", "]"]) {
            return None;
        }
        let mut first = self.opening(stop - 1)?;
        let word = self.0.get(first.wrapping_sub(1));
        let is_clause =
            |word: &Token| word.is_any(&["SELECT", "WHERE", "AND", "OR", "THEN", "ELSE"]);
        if word.is_some_and(|word| word.name().is_some() && !is_clause(word)) {
            first -= 1;
        }
        while first >= 2 && self.is_before(first, 1, &["."]) {
            first -= 2;
        }
        Some(self.parenthesize(first, stop - 1))
    }

    /// An index's key could be any expression, with no parentheses of its own.
    fn parenthesized_key(self, stop: usize) -> Option<Edit> {
        let opening = self.0.iter().position(|token| token.is("("))?;
        let is_boundary = |index: &usize| {
            self.is(*index, &[",", ")", "ASC", "DESC", "NULLS"])
                && self.opening(*index) == Some(opening)
        };
        let before = (opening..stop).rfind(is_boundary).unwrap_or(opening);
        let after = (stop..self.0.len()).find(is_boundary)?;
        (before + 1 < after).then(|| self.parenthesize(before + 1, after - 1))
    }

    /// `a = b = c` was `(a = b) = c`. The first comparison begins after a word or another one.
    fn chained_comparisons(self, stop: usize) -> Vec<Edit> {
        const COMPARISONS: [&str; 6] = ["=", "<>", "<", "<=", ">", ">="];
        const PREDICATES: [&str; 7] = ["IS", "NOT", "BETWEEN", "IN", "LIKE", "ILIKE", "SIMILAR"];
        if !self.is(stop, &COMPARISONS) && !self.is(stop, &PREDICATES) {
            return Vec::new();
        }
        let may_begin = |first: &usize| {
            *first == 0
                || self.0[first - 1].kind == TokenKind::Keyword(Category::Reserved)
                || self.is_before(*first, 1, &COMPARISONS)
                || self.is_before(*first, 1, &[",", "(", "[", "BY"])
        };
        let outermost = self.opening(stop).map_or(0, |opening| opening + 1);
        let firsts = (outermost..stop).rev().filter(may_begin);
        firsts
            .map(|first| self.parenthesize(first, stop - 1))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parser::normalized;

    fn assert_upgrades(form: StoredForm, cases: &[(&str, &str)]) {
        for (old, expected) in cases {
            let new = upgraded_from_format_1(old, form);
            assert_eq!(normalized(&new).unwrap(), normalized(expected).unwrap());
            assert_eq!(stopping_token(&new, form), None, "{new}");
            assert_eq!(upgraded_from_format_1(&new, form), new);
        }
    }

    #[test]
    fn a_text_that_means_the_same_is_kept_byte_for_byte() {
        for text in [
            "SELECT sum(n) OVER (ROWS 2 PRECEDING EXCLUDE TIES) -- two\n FROM ONLY t",
            "SELECT (t).*, s ^@ 'a', date '2024-01-01', timestamptz(3) 'now' FROM t",
            "SELECT * FROM t GROUP BY DISTINCT a LIMIT 3 OVER (ORDER BY a)",
            "(SELECT a FROM t) ORDER BY (SELECT 1 LIMIT 1) LIMIT 1",
            "SELECT ) beyond repair",
        ] {
            assert_eq!(upgraded_from_format_1(text, StoredForm::Query), text);
        }
    }

    #[test]
    fn expressions_keep_their_meaning() {
        assert_upgrades(
            StoredForm::Expression,
            &[
                ("2 OPERATOR(pg_catalog.*) 3 + 4", "2 * 3 + 4"),
                (
                    "a == 1 OR a !=-1 OR a^-1 > 0",
                    "a = 1 OR a <> - 1 OR a ^ - 1 > 0",
                ),
                ("s = N'a '", "s = 'a '"),
                (
                    "desc > left AND end NOT NULL",
                    r#""desc" > "left" AND "end" IS NOT NULL"#,
                ),
                ("x AND a + 1 = b = c", "x AND (a + 1 = b) = c"),
                (
                    "a BETWEEN 1 AND 2 IN (true)",
                    "(a BETWEEN 1 AND 2) IN (true)",
                ),
                (
                    "substr(s FROM 2 FOR 3) || substr(s FOR 2)",
                    "substr(s, 2, 3) || substr(s, 1, 2)",
                ),
                (
                    "pg_catalog.f(s)[1] + [1, 2][a]",
                    "(pg_catalog.f(s))[1] + (ARRAY[1, 2])[a]",
                ),
                (
                    "extract('year', timestamp(s))",
                    r#"extract('year' FROM "timestamp"(s))"#,
                ),
            ],
        );
    }

    #[test]
    fn queries_keep_their_meaning() {
        assert_upgrades(
            StoredForm::Query,
            &[
                (
                    "SELECT a year, b AS 'B', sum(c) 'C', d NOT NULL, order FROM t",
                    r#"SELECT a "year", b AS "B", sum(c) "C", d IS NOT NULL, "order" FROM t"#,
                ),
                (
                    "SELECT * FROM (SELECT * FROM (VALUES ROW(1)))",
                    "SELECT * FROM (SELECT * FROM (VALUES (1)) AS unnamed_13) AS unnamed_16",
                ),
                (
                    "(SELECT a FROM t ORDER BY b LIMIT 5) ORDER BY a",
                    "SELECT * FROM (SELECT a FROM t ORDER BY b LIMIT 5) AS limited ORDER BY a",
                ),
                (
                    "SELECT a FROM t TABLESAMPLE SYSTEM 5 FETCH FIRST 2 ROWS",
                    "SELECT a FROM t TABLESAMPLE SYSTEM (5) FETCH FIRST 2 ROWS ONLY",
                ),
            ],
        );
    }

    #[test]
    fn an_index_keeps_its_keys() {
        let cases = [(
            "(a + 1 DESC, lower(s), s::int) WHERE a == 1",
            "((a + 1) DESC, lower(s), (s::int)) WHERE a = 1",
        )];
        assert_upgrades(StoredForm::Index, &cases);
    }
}
