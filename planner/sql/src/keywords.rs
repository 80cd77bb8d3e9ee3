//! PostgreSQL 15's keywords, and the names that each may be without quotes.
//!
//! Vertica's words are not among them. The grammar knows those by their position alone.

use std::collections::HashMap;
use std::sync::LazyLock;

const UNRESERVED: &str = "\
    abort absolute access action add admin after aggregate also alter always asensitive \
    assertion assignment at atomic attach attribute backward before begin breadth by cache call \
    called cascade cascaded catalog chain characteristics checkpoint class close cluster columns \
    comment comments commit committed compression configuration conflict connection constraints \
    content continue conversion copy cost csv cube current cursor cycle data database day \
    deallocate declare defaults deferred definer delete delimiter delimiters depends depth \
    detach dictionary disable discard document domain double drop each enable encoding encrypted \
    enum escape event exclude excluding exclusive execute explain expression extension external \
    family filter finalize first following force forward function functions generated global \
    granted groups handler header hold hour identity if immediate immutable implicit import \
    include including increment index indexes inherit inherits inline input insensitive insert \
    instead invoker isolation key label language large last leakproof level listen load local \
    location lock locked logged mapping match matched materialized maxvalue merge method minute \
    minvalue mode month move name names new next nfc nfd nfkc nfkd no normalized nothing notify \
    nowait nulls object of off oids old operator option options ordinality others over \
    overriding owned owner parallel parameter parser partial partition passing password plans \
    policy preceding prepare prepared preserve prior privileges procedural procedure procedures \
    program publication quote range read reassign recheck recursive ref referencing refresh \
    reindex relative release rename repeatable replace replica reset restart restrict return \
    returns revoke role rollback rollup routine routines rows rule savepoint schema schemas \
    scroll search second security sequence sequences serializable server session set sets share \
    show simple skip snapshot sql stable standalone start statement statistics stdin stdout \
    storage stored strict strip subscription support sysid system tables tablespace temp \
    template temporary text ties transaction transform trigger truncate trusted type types \
    uescape unbounded uncommitted unencrypted unknown unlisten unlogged until update vacuum \
    valid validate validator value varying version view views volatile whitespace within without \
    work wrapper write xml year yes zone";

const COLUMN_NAMES: &str = "\
    between bigint bit boolean char character coalesce dec decimal exists extract float greatest \
    grouping inout int integer interval least national nchar none normalize nullif numeric out \
    overlay position precision real row setof smallint substring time timestamp treat trim \
    values varchar xmlattributes xmlconcat xmlelement xmlexists xmlforest xmlnamespaces xmlparse \
    xmlpi xmlroot xmlserialize xmltable";

const FUNCTION_NAMES: &str = "\
    authorization binary collation concurrently cross current_schema freeze full ilike inner is \
    isnull join left like natural notnull outer overlaps right similar tablesample verbose";

const RESERVED: &str = "\
    all analyse analyze and any array as asc asymmetric both case cast check collate column \
    constraint create current_catalog current_date current_role current_time current_timestamp \
    current_user default deferrable desc distinct do else end except false fetch for foreign \
    from grant group having in initially intersect into lateral leading limit localtime \
    localtimestamp not null offset on only or order placing primary references returning select \
    session_user some symmetric table then to trailing true union unique user using variadic \
    when where window with";

/// These keywords label a result column only after `AS`.
const NOT_BARE_LABELS: &str = "\
    array as char character create day except fetch filter for from grant group having hour \
    intersect into isnull limit minute month notnull offset on order over overlaps precision \
    returning second to union varying where window with within without year";

/// What a keyword may name. Any of them may follow `AS` in a select list, or a dot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Category {
    Unreserved,
    /// It may name a column or a table, but not a function or a type.
    ColumnName,
    /// It may name a function or a type, but not a column or a table.
    FunctionName,
    Reserved,
}

impl Category {
    /// The category's letter in `pg_get_keywords()`.
    pub fn code(self) -> char {
        match self {
            Self::Unreserved => 'U',
            Self::ColumnName => 'C',
            Self::FunctionName => 'T',
            Self::Reserved => 'R',
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Unreserved => "unreserved",
            Self::ColumnName => "unreserved (cannot be function or type name)",
            Self::FunctionName => "reserved (can be function or type name)",
            Self::Reserved => "reserved",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Keyword {
    pub word: &'static str,
    pub category: Category,
    /// Whether it may label a result column with no `AS` before it.
    pub is_bare_label: bool,
}

static KEYWORDS: LazyLock<HashMap<&str, Keyword>> = LazyLock::new(|| {
    let lists = [
        (UNRESERVED, Category::Unreserved),
        (COLUMN_NAMES, Category::ColumnName),
        (FUNCTION_NAMES, Category::FunctionName),
        (RESERVED, Category::Reserved),
    ];
    let mut keywords = HashMap::new();
    for (words, category) in lists {
        for word in words.split(' ') {
            let keyword = Keyword {
                word,
                category,
                is_bare_label: NOT_BARE_LABELS.split(' ').all(|other| other != word),
            };
            keywords.insert(word, keyword);
        }
    }
    keywords
});

impl Keyword {
    /// Finds a keyword by its lowercase spelling.
    pub fn named(word: &str) -> Option<Self> {
        KEYWORDS.get(word).copied()
    }

    /// Lists every keyword, in alphabetical order.
    pub fn all() -> Vec<Self> {
        let mut keywords: Vec<_> = KEYWORDS.values().copied().collect();
        keywords.sort_by_key(|keyword| keyword.word);
        keywords
    }
}
