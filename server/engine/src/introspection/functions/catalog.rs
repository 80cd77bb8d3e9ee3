//! What tools call to describe the catalog. Each gives NULL for an OID that names nothing of its kind.

use covey_exec::functions::library::argument::{Any, Element, Key, Texts, Tree};
use covey_exec::functions::library::output::{Name, Names, Set, YesOrNo, shape};
use covey_exec::functions::library::{Builtin, builtins};
use covey_planner::bind::places_of;
use covey_sql::error::{Result, SqlState};
use covey_sql::keywords;
use covey_sql::types::array::Array;
use covey_sql::types::encoding::{Encoding, UTF8_NUMBER};
use covey_sql::types::{SqlType, type_name, type_with_modifier};
use covey_storage::catalog::{Object, ObjectKind, Subject};
use covey_storage::ids::{ColumnId, ObjectId};
use covey_storage::values::{Numeric, Places, Registry};

use crate::pg_catalog::{Class, Entry, Viewpoint, routine_with_oid};

shape!(Keyword {
    word: SqlType::Text,
    catcode: SqlType::Letter,
    barelabel: SqlType::Boolean,
    catdesc: SqlType::Text,
    baredesc: SqlType::Text
});
shape!(Setting {
    option_name: SqlType::Text,
    option_value: SqlType::Text
});

pub(super) fn all() -> Vec<Builtin> {
    builtins! {
        ":registered"(key: Key, is_needed: bool, target: SqlType, of: &Viewpoint) -> Option<Element> {
            registered(of, &key, target).or_else(|error| if is_needed || error.state == SqlState::SYNTAX_ERROR { Err(error) } else { Ok(String::new()) }).map(|text| (!text.is_empty()).then_some(Element(text)))?
        }
        ":registered_array"(keys: Any, target: SqlType, of: &Viewpoint) -> Option<Array> {
            let each = |text: &str| registered(of, &Key::Name(text.into()), target.element().unwrap_or(target));
            keys.text.map(|text| Array::parse(&text)?.try_map(each)).transpose()?
        }
        ":letter_of_name"(name: &str, place: i32) -> Option<String> {
            (0..64).contains(&place).then(|| name.chars().nth(place as usize).into_iter().collect())
        }
        "format_type"(oid: u32, modifier: Option<i32>) -> String { type_name(oid, modifier).unwrap_or(if oid == 0 { "-" } else { "???" }.into()) }
        "pg_get_userbyid"(oid: u32, of: &Viewpoint) -> Name {
            Name(of.child_with_oid(ObjectId::ROLES, oid).map_or(format!("unknown (OID={oid})"), |role| role.name.clone()))
        }
        "pg_get_keywords"() -> Set<Keyword> {
            Set(keywords::Keyword::all().into_iter().map(keyword_row).collect())
        }
        "pg_options_to_table"(options: Texts) -> Set<Setting> {
            let row = |text: String| Setting { option_name: text.split('=').next().map(String::from), option_value: text.split_once('=').map(|(_, value)| value.into()) };
            Set(options.0.elements.into_iter().flatten().map(row).collect())
        }
        "pg_encoding_to_char"(number: i32) -> Name { Name(if number == UTF8_NUMBER { "UTF8" } else { "" }.into()) }
        "pg_char_to_encoding"(name: &str) -> i32 { if matches!(Encoding::named(name), Ok(Encoding::Utf8)) { UTF8_NUMBER } else { -1 } }
        "pg_client_encoding getdatabaseencoding"() -> Name { Name("UTF8".into()) }

        "pg_get_expr"(tree: Tree, _table: u32) -> String { tree.0.into() }
        "pg_get_expr"(tree: Tree, _table: u32, _is_pretty: bool) -> String { tree.0.into() }
        "pg_get_constraintdef"(oid: u32, of: &Viewpoint) -> Option<String> { constraint(of, oid, false)? }
        "pg_get_constraintdef"(oid: u32, is_pretty: bool, of: &Viewpoint) -> Option<String> { constraint(of, oid, is_pretty)? }
        "pg_get_indexdef"(oid: u32, of: &Viewpoint) -> Option<String> { index(of, oid, 0, false)? }
        "pg_get_indexdef"(oid: u32, key: i32, is_pretty: bool, of: &Viewpoint) -> Option<String> { index(of, oid, key, is_pretty)? }
        "pg_get_viewdef"(key: Key, of: &Viewpoint) -> Option<String> { view(of, &key)? }
        "pg_get_viewdef"(key: Key, _layout: Any, of: &Viewpoint) -> Option<String> { view(of, &key)? }
        "pg_get_serial_sequence"(table: &str, column: &str, of: &Viewpoint) -> Option<String> {
            let class = of.class_named(table)?;
            let columns = of.columns(class)?;
            let place = places_of(class.name(), columns.iter().map(|own| &own.name), &[column.into()])?[0];
            class.object().and_then(|table| of.catalog.objects().sequence_of(table.id, columns[place].id)).map(|sequence| of.full_name(Class::Own(sequence)))
        }
        "pg_get_function_arguments pg_get_function_identity_arguments"(oid: u32) -> Option<String> { routine_with_oid(oid).map(|own| own.arguments(", ")) }
        "pg_get_function_result"(oid: u32) -> Option<String> {
            routine_with_oid(oid).and_then(|own| Some(format!("{}{}", if own.returns_set { "SETOF " } else { "" }, type_name(own.result, None)?)))
        }
        // Nothing in covey is of these kinds, or has these things.
        "pg_get_function_sqlbody pg_get_partition_constraintdef pg_get_partkeydef pg_get_statisticsobjdef pg_get_statisticsobjdef_columns pg_get_triggerdef pg_get_ruledef pg_get_functiondef pg_relation_filepath"(_oid: u32) -> Option<String> { None }
        "pg_get_triggerdef pg_get_ruledef"(_oid: u32, _is_pretty: bool) -> Option<String> { None }
        "pg_partition_ancestors"(_table: Key) -> Set<u32> { Set(Vec::new()) }
        "pg_relation_is_publishable"(_table: Key) -> bool { false }
        "pg_tablespace_location"(_oid: u32) -> String { String::new() }

        "obj_description"(oid: u32, of: &Viewpoint) -> Option<String> { description(of, oid, None) }
        "obj_description shobj_description"(oid: u32, catalog: &str, of: &Viewpoint) -> Option<String> { description(of, oid, Some(catalog)) }
        "col_description"(oid: u32, column: i32, of: &Viewpoint) -> Option<String> {
            let subject = if column == 0 { Subject::Whole } else { Subject::Column(ColumnId(column.cast_unsigned())) };
            if let Some(Class::Own(relation)) = of.class(oid) { relation.comment(&subject).cloned() } else { None }
        }

        "current_schemas"(has_implicit: bool, of: &Viewpoint) -> Names {
            let path = if has_implicit { of.context().whole_path() } else { of.context().listed_path() };
            Names(path.into_iter().map(|schema| Some(schema.name.into())).collect())
        }
        "pg_table_is_visible"(oid: u32, of: &Viewpoint) -> Option<bool> { of.class(oid).map(|class| of.is_visible(class)) }
        "pg_type_is_visible"(oid: u32) -> Option<bool> { type_name(oid, None).map(|_| true) }
        "pg_function_is_visible"(oid: u32) -> Option<bool> { routine_with_oid(oid).map(|_| true) }
        "pg_collation_is_visible pg_conversion_is_visible pg_opclass_is_visible pg_operator_is_visible pg_opfamily_is_visible pg_statistics_obj_is_visible pg_ts_config_is_visible pg_ts_dict_is_visible pg_ts_parser_is_visible pg_ts_template_is_visible"(_oid: u32) -> bool { true }
        "pg_my_temp_schema"(of: &Viewpoint) -> u32 { of.oid_of(of.home.temporary_schema) }
        "pg_is_other_temp_schema"(oid: u32, of: &Viewpoint) -> bool {
            of.child_with_oid(of.home.database, oid).is_some_and(|schema| schema.kind != ObjectKind::Schema { temporary_on: None } && schema.id != of.home.temporary_schema)
        }

        "pg_relation_size pg_table_size pg_total_relation_size"(key: Key, of: &Viewpoint) -> Option<i64> {
            class(of, &key)?.map(|class| if let Class::Own(relation) = class { of.size_bytes(relation).cast_signed() } else { 0 })
        }
        // No index is built, so none takes space or is read.
        "pg_stat_get_numscans pg_stat_get_tuples_returned pg_stat_get_tuples_fetched"(_index: u32) -> i64 { 0 }
        "pg_indexes_size"(key: Key, of: &Viewpoint) -> Option<i64> { class(of, &key)?.map(|_| 0) }
        "pg_database_size"(key: Key, of: &Viewpoint) -> Option<i64> {
            let size = |database: &Object| of.children(database.id).flat_map(|schema| of.children(schema.id)).map(|each| of.size_bytes(each)).sum::<u64>();
            child(of, ObjectId::ROOT, &key)?.map(|database| size(database).cast_signed())
        }

        // These are `information_schema`'s. They take the OID of a type, and a modifier.
        "_pg_yes_or_no"(truth: bool) -> YesOrNo { YesOrNo(truth) }
        "_pg_char_max_length"(oid: u32, modifier: i32) -> Option<i32> {
            if let Some(SqlType::Varchar(length) | SqlType::Char(length)) = type_with_modifier(oid, modifier) { length.map(u32::cast_signed) } else { None }
        }
        "_pg_char_octet_length"(oid: u32, modifier: i32) -> Option<i32> {
            match type_with_modifier(oid, modifier) {
                Some(SqlType::Varchar(Some(length)) | SqlType::Char(Some(length))) => length.cast_signed().checked_mul(4),
                Some(SqlType::Varchar(_) | SqlType::Char(_) | SqlType::Text) => Some(1 << 30),
                _ => None,
            }
        }
        "_pg_numeric_precision"(oid: u32, modifier: i32) -> Option<i32> { digits(oid, modifier)[0] }
        "_pg_numeric_precision_radix"(oid: u32, modifier: i32) -> Option<i32> { digits(oid, modifier)[1] }
        "_pg_numeric_scale"(oid: u32, modifier: i32) -> Option<i32> { digits(oid, modifier)[2] }
        "_pg_datetime_precision"(oid: u32, modifier: i32) -> Option<i32> {
            match type_with_modifier(oid, modifier) {
                Some(SqlType::Date) => Some(0),
                Some(SqlType::Time(places) | SqlType::Timestamp(places) | SqlType::TimestampTz(places)) => Some(places.unwrap_or(6).into()),
                Some(SqlType::Interval(fields)) => Some(fields.and_then(|fields| fields.places).unwrap_or(6).into()),
                _ => None,
            }
        }
    }
}

/// A value of a `reg*` type, as it is kept.
fn registered(of: &Viewpoint, key: &Key, target: SqlType) -> Result<String> {
    let registry = if let SqlType::Reg(registry) = target {
        registry
    } else {
        Registry::Class
    };
    let oid = match key {
        Key::Oid(oid) => *oid,
        Key::Name(name) if name == "-" => 0,
        Key::Name(name) => name
            .parse()
            .or_else(|_| of.registered_oid(registry, name))?,
    };
    Ok(format!(
        "{oid} {}",
        of.registered_name(registry, oid).unwrap_or(if oid == 0 {
            "-".into()
        } else {
            oid.to_string()
        })
    ))
}

/// For these two, a name that means nothing is an error.
pub(super) fn class<'a>(of: &'a Viewpoint, key: &Key) -> Result<Option<Class<'a>>> {
    match key {
        Key::Oid(oid) => Ok(of.class(*oid)),
        Key::Name(name) => of.class_named(name).map(Some),
    }
}

pub(super) fn child<'a>(
    of: &'a Viewpoint,
    parent: ObjectId,
    key: &Key,
) -> Result<Option<&'a Object>> {
    let (state, noun) = match parent {
        ObjectId::ROOT => (SqlState::INVALID_CATALOG_NAME, "database"),
        ObjectId::ROLES => (SqlState::UNDEFINED_OBJECT, "role"),
        _ => (SqlState::INVALID_SCHEMA_NAME, "schema"),
    };
    match key {
        Key::Oid(oid) => Ok(of.child_with_oid(parent, *oid)),
        Key::Name(name) => {
            Ok(Some(of.catalog.objects().named(parent, name).ok_or_else(
                || state.error(format!("{noun} \"{name}\" does not exist")),
            )?))
        }
    }
}

fn constraint(of: &Viewpoint, oid: u32, is_pretty: bool) -> Result<Option<String>> {
    let Some(Entry::Constraint(table, constraint)) = of.entry(oid) else {
        return Ok(None);
    };
    of.constraint_definition(table, &constraint.rule, is_pretty)
}

fn index(of: &Viewpoint, oid: u32, key: i32, is_pretty: bool) -> Result<Option<String>> {
    let Some(Class::Index(table, constraint)) = of.class(oid) else {
        return Ok(None);
    };
    of.index_definition(table, constraint, key as usize, is_pretty)
        .map(Some)
}

fn view(of: &Viewpoint, key: &Key) -> Result<Option<String>> {
    match class(of, key)? {
        Some(Class::Own(Object {
            kind: ObjectKind::View(view),
            ..
        })) => of.view_definition(view).map(Some),
        Some(Class::Catalog(table)) => {
            Ok(table.query().map(|query| format!(" {};", query.trim_end())))
        }
        _ => Ok(None),
    }
}

fn description(of: &Viewpoint, oid: u32, catalog: Option<&str>) -> Option<String> {
    match (of.entry(oid)?, catalog) {
        (Entry::Object(object), _)
            if catalog.is_none_or(|name| name == Viewpoint::catalog_of(object)) =>
        {
            object.comment(&Subject::Whole)
        }
        (Entry::Constraint(table, own), Some("pg_constraint")) => {
            table.comment(&Subject::Constraint(own.name.clone()))
        }
        (Entry::Constraint(table, own), Some("pg_class") | None) => {
            table.comment(&Subject::Index(own.name.clone()))
        }
        _ => None,
    }
    .cloned()
}

/// A number's precision, the radix of that, and its scale.
fn digits(oid: u32, modifier: i32) -> [Option<i32>; 3] {
    match type_with_modifier(oid, modifier) {
        Some(SqlType::SmallInt) => [16, 2, 0].map(Some),
        Some(SqlType::Integer) => [32, 2, 0].map(Some),
        Some(SqlType::BigInt) => [64, 2, 0].map(Some),
        Some(SqlType::Real) => [Some(24), Some(2), None],
        Some(SqlType::Double) => [Some(53), Some(2), None],
        Some(SqlType::Numeric(Numeric {
            precision,
            scale,
            places: Places::Declared,
        })) => [precision.into(), 10, scale.into()].map(Some),
        Some(SqlType::Numeric(_)) => [None, Some(10), None],
        _ => [None; 3],
    }
}

fn keyword_row(keyword: keywords::Keyword) -> Keyword {
    let (is_bare_label, label_rule) = if keyword.is_bare_label {
        ("t", "can be bare label")
    } else {
        ("f", "requires AS")
    };
    Keyword {
        word: Some(keyword.word.into()),
        catcode: Some(keyword.category.code().into()),
        barelabel: Some(is_bare_label.into()),
        catdesc: Some(keyword.category.description().into()),
        baredesc: Some(label_rule.into()),
    }
}
