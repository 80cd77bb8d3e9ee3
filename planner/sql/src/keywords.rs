//! The words that PostgreSQL 15 does not take as any name.

const RESERVED: &str = "all analyse analyze and any array as asc asymmetric both case cast check \
    collate column constraint create current_catalog current_date current_role current_time current_timestamp \
    current_user default deferrable desc distinct do else end except false fetch for foreign from grant group \
    having in initially intersect into lateral leading limit localtime localtimestamp not null offset on only or \
    order placing primary references returning select session_user some symmetric table then to trailing true \
    union unique user using variadic when where window with";
const NOT_FOR_COLUMNS: &str = "authorization binary collation concurrently cross current_schema freeze full \
    ilike inner is isnull join left like natural notnull outer overlaps right similar tablesample verbose";
const NOT_FOR_TYPES: &str = "between bigint bit boolean char character coalesce dec decimal exists extract \
    float greatest grouping inout int integer interval least national nchar none normalize nullif numeric out \
    overlay position precision real row setof smallint substring time timestamp treat trim values varchar \
    xmlattributes xmlconcat xmlelement xmlexists xmlforest xmlnamespaces xmlparse xmlpi xmlroot xmlserialize \
    xmltable";

/// Each with the code and the description of its category.
pub fn keywords() -> impl Iterator<Item = (&'static str, char, &'static str)> {
    let categories = [
        (RESERVED, 'R', "reserved"),
        (
            NOT_FOR_COLUMNS,
            'T',
            "reserved (can be function or type name)",
        ),
        (
            NOT_FOR_TYPES,
            'C',
            "unreserved (cannot be function or type name)",
        ),
    ];
    categories
        .into_iter()
        .flat_map(|(words, code, description)| {
            words.split(' ').map(move |word| (word, code, description))
        })
}

pub fn needs_quotes(name: &str) -> bool {
    keywords().any(|(word, ..)| word == name)
}
