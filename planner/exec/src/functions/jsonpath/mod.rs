//! The functions and operators that apply a `jsonpath` to a `jsonb`.

mod budget;
mod datetime;
mod evaluator;
mod item;
mod methods;
mod object_ids;
mod predicates;

use arrow::array::{ArrayRef, AsArray};
use covey_sql::error::{Result, bail};
use covey_sql::types::{SqlType, check_size};
use covey_storage::values::jsonb::{self, Jsonb};

use self::evaluator::{CompiledPath, Evaluator, Failure, Found, Input};
use self::item::Item;
use super::declaration::values::OwnedJsonb;
use super::declaration::{
    Batch, Datum, Function, Kernel, NamedParameter, Output, Prepared, Returns, Row, Settings,
    Signature, signature,
};

pub(super) static FUNCTIONS: &[&Function] = &[
    &operator("@?", exists).with_aliases(&["jsonb_path_exists_opr"]),
    &operator("@@", matches).with_aliases(&["jsonb_path_match_opr"]),
    &function("jsonb_path_exists", GIVES_BOOLEAN, exists),
    &function("jsonb_path_match", GIVES_BOOLEAN, matches),
    &function("jsonb_path_query", GIVES_SET, query),
    &function("jsonb_path_query_array", GIVES_JSONB, query_array),
    &function("jsonb_path_query_first", GIVES_JSONB, query_first),
    &function("jsonb_path_exists_tz", GIVES_BOOLEAN, exists).reads_style(),
    &function("jsonb_path_match_tz", GIVES_BOOLEAN, matches).reads_style(),
    &function("jsonb_path_query_tz", GIVES_SET, query).reads_style(),
    &function("jsonb_path_query_array_tz", GIVES_JSONB, query_array).reads_style(),
    &function("jsonb_path_query_first_tz", GIVES_JSONB, query_first).reads_style(),
];

const TARGET: usize = 0;
const PATH: usize = 1;
const VARIABLES: usize = 2;
const SILENT: usize = 3;

const PARAMETERS: &[SqlType] = &[
    SqlType::Jsonb,
    SqlType::JsonPath,
    SqlType::Jsonb,
    SqlType::Boolean,
];
const NAMED_PARAMETERS: &[NamedParameter] = &[
    NamedParameter::required("target"),
    NamedParameter::required("path"),
    NamedParameter::optional("vars", "{}"),
    NamedParameter::optional("silent", "false"),
];

const OPERATOR: &[Signature] = &[signature(
    &[SqlType::Jsonb, SqlType::JsonPath],
    SqlType::Boolean,
)];
const GIVES_BOOLEAN: &[Signature] = &[signature(PARAMETERS, SqlType::Boolean)];
const GIVES_JSONB: &[Signature] = &[signature(PARAMETERS, SqlType::Jsonb)];
const GIVES_SET: &[Signature] = &[Signature::returning(
    PARAMETERS,
    Returns::Set(&Returns::Is(SqlType::Jsonb)),
)];

const fn operator(symbol: &'static str, kernel: Kernel) -> Function {
    function(symbol, OPERATOR, kernel).with_named_parameters(&[])
}

const fn function(
    name: &'static str,
    signatures: &'static [Signature],
    kernel: Kernel,
) -> Function {
    Function::checked_batch(name, signatures, kernel)
        .with_named_parameters(NAMED_PARAMETERS)
        .costly()
}

/// One row's arguments.
struct Query<'a> {
    input: Input<'a>,
    is_silent: bool,
}

impl<'a> Query<'a> {
    fn of<'b: 'a>(
        batch: &'a Batch,
        row: Row<'b>,
        paths: &'a mut Prepared<'b, CompiledPath>,
    ) -> Result<Self> {
        // Only the `_tz` functions read the style.
        let has_zone = batch.call.function().settings == Settings::Style;
        let mut input = Input {
            path: paths.get(row.text(PATH), CompiledPath::new)?,
            target: Jsonb(row.bytes(TARGET)),
            variables: None,
            style: has_zone.then(|| batch.call.style()),
        };
        // The operators take no variables, and are always silent.
        let mut is_silent = true;
        if let Some(silent) = batch.args.get(SILENT) {
            let variables = Jsonb(row.bytes(VARIABLES));
            if variables.as_object().is_none() {
                bail!(
                    INVALID_PARAMETER_VALUE,
                    "\"vars\" argument is not an object"
                );
            }
            input.variables = Some(variables);
            is_silent = silent.as_boolean().value(row.index(SILENT));
        }
        Ok(Self { input, is_silent })
    }

    /// Gives `None` for a failure that is silenced.
    fn unless_silenced<T>(&self, outcome: Result<T, Failure>) -> Result<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(Failure::Suppressible(_)) if self.is_silent => Ok(None),
            Err(Failure::Suppressible(error) | Failure::Fatal(error)) => Err(error),
        }
    }

    /// Lists what the path finds. A failure that is silenced leaves the items found before it.
    fn items(&self) -> Result<Vec<Item<'a>>> {
        let mut found = Found::all();
        let outcome = Evaluator::new(self.input).find(&mut found);
        self.unless_silenced(outcome)?;
        Ok(found.items)
    }

    fn encoded_items(&self) -> Result<Vec<Vec<u8>>> {
        let mut values = Vec::new();
        let mut total_bytes = 0;
        for item in self.items()? {
            let value = item.encode()?;
            total_bytes += value.len();
            check_size(total_bytes)?;
            values.push(value);
        }
        Ok(values)
    }
}

fn exists(batch: &Batch) -> Result<ArrayRef> {
    let mut paths = Prepared::default();
    batch.map_to_boolean(|row| {
        let query = Query::of(batch, row, &mut paths)?;
        query.unless_silenced(Evaluator::new(query.input).finds_any())
    })
}

fn matches(batch: &Batch) -> Result<ArrayRef> {
    let mut paths = Prepared::default();
    batch.map_to_boolean(|row| {
        let query = Query::of(batch, row, &mut paths)?;
        match query.items()?[..] {
            [Item::Boolean(value)] => Ok(Some(value)),
            [Item::Null] => Ok(None),
            _ if query.is_silent => Ok(None),
            _ => bail!(
                SINGLETON_SQL_JSON_ITEM_REQUIRED,
                "single boolean result is expected"
            ),
        }
    })
}

fn query(batch: &Batch) -> Result<ArrayRef> {
    let mut paths = Prepared::default();
    batch.map_to_datum(|row| {
        let values = Query::of(batch, row, &mut paths)?.encoded_items()?;
        let datums = values
            .into_iter()
            .map(|value| OwnedJsonb(value).into_datum());
        Ok(Datum::Set(datums.collect()))
    })
}

fn query_array(batch: &Batch) -> Result<ArrayRef> {
    let mut paths = Prepared::default();
    batch.map_to_datum(|row| {
        let values = Query::of(batch, row, &mut paths)?.encoded_items()?;
        let elements: Vec<_> = values.iter().map(|value| Jsonb(value)).collect();
        let mut array = Vec::new();
        jsonb::write_array(&mut array, &elements);
        Ok(OwnedJsonb(array).into_datum())
    })
}

fn query_first(batch: &Batch) -> Result<ArrayRef> {
    let mut paths = Prepared::default();
    batch.map_to_datum(|row| {
        // The whole path is evaluated, since a later item may raise an error.
        let items = Query::of(batch, row, &mut paths)?.items()?;
        match items.first() {
            Some(item) => Ok(OwnedJsonb(item.encode()?).into_datum()),
            None => Ok(Datum::Null),
        }
    })
}
