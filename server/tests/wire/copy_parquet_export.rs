//! COPY writes each column with Parquet's own type for it, and loses no value in doing so.

use std::fs::File;
use std::path::PathBuf;

use covey_slt::Cluster;
use parquet::basic::{LogicalType, Type as PhysicalType};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::schema::types::ColumnDescPtr;
use tokio_postgres::Client;

use crate::{outcome, run, start, value};

/// A session, and the one file that it exports to.
struct Exporter {
    _cluster: Cluster,
    client: Client,
    path: PathBuf,
}

impl Exporter {
    async fn start() -> Self {
        let (cluster, client) = start(1, &[]).await;
        Self {
            path: cluster.storage().with_file_name("file.parquet"),
            _cluster: cluster,
            client,
        }
    }

    /// Returns "ok", or the SQLSTATE of the export's error.
    async fn export(&self, query: &str) -> String {
        let path = self.path.display();
        let export = format!("COPY ({query}) TO '{path}' (FORMAT parquet)");
        outcome(&self.client, &export).await
    }

    /// Describes the file's leaf columns, each by its path and its type.
    fn leaves(&self) -> String {
        let footer = ParquetMetaDataReader::new()
            .parse_and_finish(&File::open(&self.path).unwrap())
            .unwrap();
        let leaves = footer.file_metadata().schema_descr().columns();
        leaves.iter().map(describe).collect::<Vec<_>>().join(", ")
    }

    /// Loads the file's column `a` as `sql_type`, and returns its values in the order of `id`.
    async fn loaded(&self, sql_type: &str) -> String {
        let path = self.path.display();
        let load = format!(
            "DROP TABLE IF EXISTS t; CREATE TABLE t (id int, a {sql_type});
            COPY t FROM '{path}' (FORMAT parquet)"
        );
        run(&self.client, &load).await;
        value(&self.client, "SELECT a FROM t ORDER BY id").await
    }
}

fn describe(leaf: &ColumnDescPtr) -> String {
    let kind = match leaf.logical_type_ref() {
        Some(LogicalType::String) => "text".into(),
        Some(LogicalType::Json) => "json".into(),
        Some(LogicalType::Uuid) => "uuid".into(),
        _ if leaf.type_precision() > 0 => {
            format!("decimal({},{})", leaf.type_precision(), leaf.type_scale())
        }
        _ if leaf.physical_type() == PhysicalType::INT32 => "int".into(),
        _ => "other".into(),
    };
    let path = leaf.path().string().replace(".list.element", "[]");
    format!("{path} {kind}")
}

/// Makes a query that gives these values as the column `a`, and a NULL after them.
fn query_of(sql_type: &str, texts: &[&str]) -> String {
    let mut rows = Vec::new();
    for (id, text) in texts.iter().enumerate() {
        rows.push(format!("({id}, '{text}'::{sql_type})"));
    }
    let rows = rows.join(", ");
    format!("SELECT * FROM (VALUES {rows}, (99, NULL::{sql_type})) v(id, a)")
}

#[tokio::test]
async fn columns_have_parquets_own_types_and_load_back_the_same() {
    const UUID: &str = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    const UUIDS: &str = "{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11,NULL}";
    const TWENTY_PLACES: &str = "0.33333333333333333333";
    const FORTY_DIGITS: &str = "1234567890123456789012345678901234567890";
    let cases: [(&str, &[&str], &str); 18] = [
        ("int[]", &["{}", "{1,NULL,3}"], "a[] int"),
        ("int[]", &["{}", "{{1,2,3},{4,5,6}}", "{{7}}"], "a[][] int"),
        ("int[]", &["{1}", "{{2}}"], "a text"),
        ("int[]", &["[0:1]={1,2}"], "a text"),
        ("text[]", &[r#"{"a b","NULL",NULL}"#], "a[] text"),
        ("char(3)[]", &[r#"{"a  "}"#], "a[] text"),
        ("interval[]", &[r#"{"1 day"}"#], "a[] text"),
        ("numeric(6,2)[]", &["{1.50,NULL,-3.00}"], "a[] decimal(6,2)"),
        ("numeric[]", &["{1.5,100}"], "a[] decimal(38,18)"),
        ("numeric", &["0", "100", "-2.25"], "a decimal(38,18)"),
        ("numeric", &["7", TWENTY_PLACES], "a decimal(38,20)"),
        ("numeric", &["1.50", FORTY_DIGITS], "a text"),
        ("numeric", &["1.50", "NaN"], "a text"),
        ("uuid", &[UUID], "a uuid"),
        ("uuid[]", &[UUIDS], "a[] uuid"),
        ("json", &[r#"{"b":1,  "a":2}"#], "a json"),
        ("jsonb", &[r#"{"a": [1, null]}"#, "null"], "a json"),
        ("jsonb[]", &["{{[1],2},{true,NULL}}"], "a[][] json"),
    ];
    let exporter = Exporter::start().await;
    for (sql_type, texts, leaf) in cases {
        let query = query_of(sql_type, texts);
        assert_eq!(exporter.export(&query).await, "ok", "{query}");
        assert_eq!(exporter.leaves(), format!("id int, {leaf}"), "{query}");
        let expected = texts.join("\n") + "\nNULL";
        assert_eq!(exporter.loaded(sql_type).await, expected, "{query}");
    }
}

#[tokio::test]
async fn a_row_is_a_struct_with_its_fields_names() {
    let exporter = Exporter::start().await;
    let query = "SELECT id, CASE WHEN id = 1 THEN r END AS a
        FROM (SELECT id, ARRAY[id] AS list, '[true]'::jsonb AS doc
            FROM generate_series(1, 2) id) r";
    assert_eq!(exporter.export(query).await, "ok");
    assert_eq!(
        exporter.leaves(),
        "id int, a.id int, a.list[] int, a.doc json"
    );
    assert_eq!(
        exporter.loaded("jsonb").await,
        "{\"id\": 1, \"doc\": [true], \"list\": [1]}\nNULL"
    );

    let repeated_names = "SELECT r AS a FROM (SELECT 1 AS x, 2 AS x) r";
    assert_eq!(exporter.export(repeated_names).await, "ok");
    assert_eq!(exporter.leaves(), "a text");
}

#[tokio::test]
async fn nan_in_a_fixed_point_column_fails_the_export() {
    let exporter = Exporter::start().await;
    for query in [
        "SELECT 'NaN'::numeric(6, 2) AS a",
        "SELECT '{1,NaN}'::numeric(6, 2)[] AS a",
    ] {
        assert_eq!(exporter.export(query).await, "22003", "{query}");
        assert!(!exporter.path.exists());
    }
}

#[tokio::test]
async fn a_late_value_that_does_not_fit_the_columns_type_fails_the_export() {
    let exporter = Exporter::start().await;
    for (sql_type, early, late, state) in [
        ("numeric", "1.5", "1e-30", "22003"),
        ("numeric", "1.5", "NaN", "22003"),
        ("int[]", "{1}", "{{1}}", "2202E"),
        ("int[]", "{1}", "[2:2]={1}", "2202E"),
    ] {
        // The padding puts the last row beyond those that the types are chosen from.
        let query = format!(
            "SELECT CASE WHEN g < 100000 THEN '{early}'::{sql_type} ELSE '{late}' END AS a,
                g || repeat('x', 1000) AS padding
            FROM generate_series(1, 100000) g ORDER BY g"
        );
        assert_eq!(exporter.export(&query).await, state, "{late}");
        assert!(!exporter.path.exists());
    }
}

#[tokio::test]
async fn a_skipped_list_leaves_no_element_in_the_next_array() {
    let exporter = Exporter::start().await;
    let query = query_of("text[]", &["{1,x}", "{2,3}"]);
    assert_eq!(exporter.export(&query).await, "ok");
    let path = exporter.path.display();
    let load = format!(
        "CREATE TABLE t (id int, a int[]);
        COPY t FROM '{path}' (FORMAT parquet, ON_ERROR ignore);
        SELECT a FROM t ORDER BY id"
    );
    assert_eq!(value(&exporter.client, &load).await, "{2,3}\nNULL");
}
