//! What tools call to learn of the catalog's objects: their names, comments, visibility and sizes.
//! Most give NULL for an OID that names nothing of their kind.

use covey_exec::functions::declaration::values::{Name, NameArray, OidOrName, Set, TextArray};
use covey_exec::functions::declaration::{Datum, Function, Output, Returns};
use covey_planner::bind::column_positions;
use covey_sql::error::Result;
use covey_sql::keywords::Keyword;
use covey_sql::types::SqlType;
use covey_sql::types::encoding::{Encoding, UTF8_NUMBER};
use covey_storage::catalog::{ObjectKind, Subject};
use covey_storage::ids::{ColumnId, ObjectId};

use super::{find_child, find_class};
use crate::introspection::pg_catalog::{Class, Entry, Viewpoint, routine_with_oid};

pub(super) static FUNCTIONS: &[&Function] = &[
    &Function::row("pg_get_userbyid", &role_name),
    &Function::row("pg_get_serial_sequence", &serial_sequence),
    &Function::row("pg_get_keywords", &keywords).stable(),
    &Function::row("pg_options_to_table", &options_to_table).stable(),
    &Function::row("pg_encoding_to_char", &encoding_name).stable(),
    &Function::row("pg_char_to_encoding", &encoding_number).stable(),
    &Function::row("pg_client_encoding", &|| encoding_name(UTF8_NUMBER))
        .with_aliases(&["getdatabaseencoding"])
        .stable(),
    &Function::row("obj_description", &|oid: u32, viewpoint: &Viewpoint| {
        comment(viewpoint, oid, None)
    }),
    &Function::row("obj_description", &comment_in_catalog).with_aliases(&["shobj_description"]),
    &Function::row("col_description", &column_comment),
    &Function::row("current_schemas", &current_schemas),
    &Function::row("pg_table_is_visible", &is_table_visible),
    &Function::row("pg_function_is_visible", &is_function_visible).stable(),
    &Function::row("pg_collation_is_visible", &|_: u32| true)
        .with_aliases(&[
            "pg_conversion_is_visible",
            "pg_opclass_is_visible",
            "pg_operator_is_visible",
            "pg_opfamily_is_visible",
            "pg_statistics_obj_is_visible",
            "pg_ts_config_is_visible",
            "pg_ts_dict_is_visible",
            "pg_ts_parser_is_visible",
            "pg_ts_template_is_visible",
        ])
        .stable(),
    &Function::row("pg_my_temp_schema", &|viewpoint: &Viewpoint| {
        viewpoint.oid_of(viewpoint.home.temporary_schema)
    }),
    &Function::row("pg_is_other_temp_schema", &is_other_temporary_schema),
    &Function::row("pg_relation_size", &relation_size)
        .with_aliases(&["pg_table_size", "pg_total_relation_size"]),
    &Function::row("pg_database_size", &database_size),
    // No index is built, so none takes space or is read.
    &Function::row("pg_indexes_size", &indexes_size),
    &Function::row("pg_stat_get_numscans", &|_: u32| 0_i64)
        .with_aliases(&["pg_stat_get_tuples_returned", "pg_stat_get_tuples_fetched"])
        .stable(),
    // Nothing in covey has these things.
    &Function::row("pg_relation_filepath", &|_: u32| None::<String>).stable(),
    &Function::row("pg_partition_ancestors", &|_: OidOrName| {
        Set::<u32>(Vec::new())
    })
    .stable(),
    &Function::row("pg_relation_is_publishable", &|_: OidOrName| false).stable(),
    &Function::row("pg_tablespace_location", &|_: u32| String::new()).stable(),
];

fn role_name(oid: u32, viewpoint: &Viewpoint) -> Name {
    match viewpoint.child_with_oid(ObjectId::ROLES, oid) {
        Some(role) => Name(role.name.clone()),
        None => Name(format!("unknown (OID={oid})")),
    }
}

fn serial_sequence(table: &str, column: &str, viewpoint: &Viewpoint) -> Result<Option<String>> {
    let class = viewpoint.class_named(table)?;
    let columns = viewpoint.columns(class)?;
    let names = columns.iter().map(|column| &column.name);
    let index = column_positions(class.name(), names, &[column.into()])?[0];
    let Some(table) = class.object() else {
        return Ok(None);
    };
    let objects = viewpoint.catalog.objects();
    let sequence = objects.sequence_of(table.id, columns[index].id);
    Ok(sequence.map(|sequence| viewpoint.full_name(Class::Stored(sequence))))
}

/// A row of `pg_get_keywords`.
struct KeywordRow(Keyword);

impl KeywordRow {
    const FIELDS: &[(&str, SqlType)] = &[
        ("word", SqlType::Text),
        ("catcode", SqlType::Letter),
        ("barelabel", SqlType::Boolean),
        ("catdesc", SqlType::Text),
        ("baredesc", SqlType::Text),
    ];
}

impl Output for KeywordRow {
    const RETURNS: Returns = Returns::Record(Self::FIELDS);

    fn into_datum(self) -> Datum {
        let Self(keyword) = self;
        let label_rule = if keyword.is_bare_label {
            "can be bare label"
        } else {
            "requires AS"
        };
        Datum::Record(vec![
            Datum::Text(keyword.word.into()),
            Datum::Text(keyword.category.code().into()),
            keyword.is_bare_label.into_datum(),
            Datum::Text(keyword.category.description().into()),
            Datum::Text(label_rule.into()),
        ])
    }
}

fn keywords() -> Set<KeywordRow> {
    Keyword::all().into_iter().map(KeywordRow).collect()
}

/// A row of `pg_options_to_table`, from an option that is written as `name` or `name=value`.
struct OptionRow(String);

impl OptionRow {
    const FIELDS: &[(&str, SqlType)] = &[
        ("option_name", SqlType::Text),
        ("option_value", SqlType::Text),
    ];
}

impl Output for OptionRow {
    const RETURNS: Returns = Returns::Record(Self::FIELDS);

    fn into_datum(self) -> Datum {
        let Self(option) = self;
        Datum::Record(match option.split_once('=') {
            Some((name, value)) => vec![Datum::Text(name.into()), Datum::Text(value.into())],
            None => vec![Datum::Text(option), Datum::Null],
        })
    }
}

fn options_to_table(TextArray(options): TextArray) -> Set<OptionRow> {
    options
        .elements
        .into_iter()
        .flatten()
        .map(OptionRow)
        .collect()
}

fn encoding_name(number: i32) -> Name {
    match number {
        UTF8_NUMBER => Name("UTF8".into()),
        _ => Name(String::new()),
    }
}

fn encoding_number(name: &str) -> i32 {
    match Encoding::named(name) {
        Ok(Encoding::Utf8) => UTF8_NUMBER,
        _ => -1,
    }
}

fn comment_in_catalog(oid: u32, catalog: &str, viewpoint: &Viewpoint) -> Option<String> {
    comment(viewpoint, oid, Some(catalog))
}

/// `catalog` names the table that lists the object, since a constraint shares its index's OID.
fn comment(viewpoint: &Viewpoint, oid: u32, catalog: Option<&str>) -> Option<String> {
    let (object, subject) = match (viewpoint.entry(oid)?, catalog) {
        (Entry::Object(object), None) => (object, Subject::Whole),
        (Entry::Object(object), Some(name)) if name == Viewpoint::catalog_of(object) => {
            (object, Subject::Whole)
        }
        (Entry::Constraint(table, constraint), Some("pg_constraint")) => {
            (table, Subject::Constraint(constraint.name.clone()))
        }
        (Entry::Constraint(table, constraint), Some("pg_class") | None) => {
            (table, Subject::Index(constraint.name.clone()))
        }
        _ => return None,
    };
    object.comment(&subject).cloned()
}

fn column_comment(oid: u32, column_number: i32, viewpoint: &Viewpoint) -> Option<String> {
    let Class::Stored(relation) = viewpoint.class(oid)? else {
        return None;
    };
    let subject = match column_number {
        0 => Subject::Whole,
        _ => Subject::Column(ColumnId(column_number.cast_unsigned())),
    };
    relation.comment(&subject).cloned()
}

fn current_schemas(includes_implicit: bool, viewpoint: &Viewpoint) -> NameArray {
    let context = viewpoint.context();
    let path = if includes_implicit {
        context.whole_path()
    } else {
        context.listed_path()
    };
    NameArray(path.iter().map(|schema| Some(schema.name.into())).collect())
}

fn is_table_visible(oid: u32, viewpoint: &Viewpoint) -> Option<bool> {
    Some(viewpoint.is_visible(viewpoint.class(oid)?))
}

/// Every function is built in, and so is visible.
fn is_function_visible(oid: u32) -> Option<bool> {
    routine_with_oid(oid).map(|_| true)
}

fn is_other_temporary_schema(oid: u32, viewpoint: &Viewpoint) -> bool {
    let Some(schema) = viewpoint.child_with_oid(viewpoint.home.database, oid) else {
        return false;
    };
    let is_temporary = schema.kind != ObjectKind::Schema { temporary_on: None };
    is_temporary && schema.id != viewpoint.home.temporary_schema
}

fn relation_size(relation: OidOrName, viewpoint: &Viewpoint) -> Result<Option<i64>> {
    Ok(match find_class(viewpoint, &relation)? {
        Some(Class::Stored(object)) => Some(viewpoint.size_bytes(object).cast_signed()),
        Some(_) => Some(0),
        None => None,
    })
}

fn indexes_size(relation: OidOrName, viewpoint: &Viewpoint) -> Result<Option<i64>> {
    Ok(find_class(viewpoint, &relation)?.map(|_| 0))
}

fn database_size(database: OidOrName, viewpoint: &Viewpoint) -> Result<Option<i64>> {
    let Some(database) = find_child(viewpoint, ObjectId::ROOT, &database)? else {
        return Ok(None);
    };
    let mut size_bytes = 0_u64;
    for schema in viewpoint.children(database.id) {
        for relation in viewpoint.children(schema.id) {
            size_bytes += viewpoint.size_bytes(relation);
        }
    }
    Ok(Some(size_bytes.cast_signed()))
}
