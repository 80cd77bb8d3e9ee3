//! Functions of regular expressions.

mod classes;
mod kernels;
mod matcher;
mod search;
mod searcher;
mod similar;
mod syntax;
mod tree;

use std::cell::RefCell;
use std::rc::Rc;

use covey_sql::error::{Result, bail};
use covey_sql::types::SqlType::{Boolean, Integer, Text};
use covey_sql::types::TEXT_ARRAY;

pub(super) use search::Pattern;
use similar::similar_to_regex;

use super::declaration::{Function, Kernel, NamedParameter, Returns, Signature, signature};

pub(super) static FUNCTIONS: &[&Function] = &[
    &searching(
        "regexp_like",
        &[signature(&[Text, Text], Boolean)],
        kernels::is_match,
    ),
    &REGEXP_LIKE,
    &searching(
        "regexp_match",
        &[
            signature(&[Text, Text], TEXT_ARRAY),
            signature(&[Text, Text, Text], TEXT_ARRAY),
        ],
        kernels::first_match,
    ),
    &searching(
        "regexp_matches",
        &[
            Signature::returning(&[Text, Text], SET_OF_ARRAYS),
            Signature::returning(&[Text, Text, Text], SET_OF_ARRAYS),
        ],
        kernels::matches,
    ),
    &searching(
        "regexp_replace",
        &[
            signature(&[Text, Text, Text], Text),
            signature(&[Text, Text, Text, Text], Text),
            signature(&[Text, Text, Text, Integer], Text),
            signature(&[Text, Text, Text, Integer, Integer], Text),
            signature(&[Text, Text, Text, Integer, Integer, Text], Text),
        ],
        kernels::replace,
    ),
    &searching(
        "regexp_split_to_array",
        &[
            signature(&[Text, Text], TEXT_ARRAY),
            signature(&[Text, Text, Text], TEXT_ARRAY),
        ],
        kernels::split_to_array,
    ),
    &searching(
        "regexp_split_to_table",
        &[
            Signature::returning(&[Text, Text], SET_OF_TEXTS),
            Signature::returning(&[Text, Text, Text], SET_OF_TEXTS),
        ],
        kernels::split_to_table,
    ),
    &searching(
        "regexp_count",
        &[signature(&[Text, Text, Integer, Text], Integer)],
        kernels::count,
    )
    .with_named_parameters(&[
        NamedParameter::required("string"),
        NamedParameter::required("pattern"),
        NamedParameter::optional("start", "1"),
        NamedParameter::optional("flags", ""),
    ]),
    &searching(
        "regexp_substr",
        &[signature(
            &[Text, Text, Integer, Integer, Text, Integer],
            Text,
        )],
        kernels::matched_text,
    )
    .with_named_parameters(&[
        NamedParameter::required("string"),
        NamedParameter::required("pattern"),
        NamedParameter::optional("start", "1"),
        NamedParameter::optional("n", "1"),
        NamedParameter::optional("flags", ""),
        NamedParameter::optional("subexpr", "0"),
    ]),
    &searching(
        "regexp_instr",
        &[signature(
            &[Text, Text, Integer, Integer, Integer, Text, Integer],
            Integer,
        )],
        kernels::match_position,
    )
    .with_named_parameters(&[
        NamedParameter::required("string"),
        NamedParameter::required("pattern"),
        NamedParameter::optional("start", "1"),
        NamedParameter::optional("n", "1"),
        NamedParameter::optional("endoption", "0"),
        NamedParameter::optional("flags", ""),
        NamedParameter::optional("subexpr", "0"),
    ]),
    &searching(
        "substring",
        &[signature(&[Text, Text], Text)],
        kernels::first_group,
    ),
    &searching(
        "substring",
        &[signature(&[Text, Text, Text], Text)],
        kernels::similar_part,
    ),
    &Function::row("similar_to_escape", &similar_to_regex),
];

/// Takes a text, a pattern and flags. The operator `~` and its kin are calls of it.
pub static REGEXP_LIKE: Function = searching(
    "regexp_like",
    &[signature(&[Text, Text, Text], Boolean)],
    kernels::is_match,
);

const SET_OF_ARRAYS: Returns = Returns::Set(&Returns::Is(TEXT_ARRAY));
const SET_OF_TEXTS: Returns = Returns::Set(&Returns::Is(Text));

const fn searching(
    name: &'static str,
    signatures: &'static [Signature],
    kernel: Kernel,
) -> Function {
    Function::checked_batch(name, signatures, kernel).costly()
}

struct CachedPattern {
    source: String,
    flags: String,
    compiled: Rc<Pattern>,
}

/// Compiles a pattern, unless this thread has done so lately.
fn compile(source: &str, flags: &str) -> Result<Rc<Pattern>> {
    const MAX_CACHED: usize = 32;
    thread_local! {
        static CACHE: RefCell<Vec<CachedPattern>> = RefCell::default();
    }
    CACHE.with_borrow_mut(|cache| {
        let is_same = |cached: &&CachedPattern| cached.source == source && cached.flags == flags;
        if let Some(cached) = cache.iter().find(is_same) {
            return Ok(cached.compiled.clone());
        }
        let compiled = Rc::new(Pattern::new(source, flags)?);
        let cached = CachedPattern {
            source: source.into(),
            flags: flags.into(),
            compiled: compiled.clone(),
        };
        cache.truncate(MAX_CACHED);
        cache.insert(0, cached);
        Ok(compiled)
    })
}

fn refuse_global(flags: &str) -> Result<()> {
    if flags.contains('g') {
        bail!(
            INVALID_PARAMETER_VALUE,
            "this function does not support the \"global\" option"
        );
    }
    Ok(())
}

/// Checks the argument of a parameter that has a minimum.
fn at_least(min: i32, parameter: &str, value: i32) -> Result<usize> {
    if value < min {
        bail!(
            INVALID_PARAMETER_VALUE,
            "invalid value for parameter \"{parameter}\": {value}"
        );
    }
    Ok(value as usize)
}
