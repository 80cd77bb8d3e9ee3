import java.io.StringReader;
import java.io.StringWriter;
import java.math.BigDecimal;
import java.sql.*;
import java.time.*;
import java.util.*;
import org.postgresql.PGConnection;
import org.postgresql.copy.CopyManager;

public class Jdbc {
    static Connection connection;

    public static void main(String[] args) throws Exception {
        Map<String, String> settings = System.getenv();
        String url = "jdbc:postgresql://%s:%s/%s".formatted(settings.get("PGHOST"), settings.get("PGPORT"), settings.get("PGDATABASE"));
        connection = DriverManager.getConnection(url, settings.get("PGUSER"), settings.get("PGPASSWORD"));
        valuesStayTheSameWhenTransferTurnsBinary();
        batchesAndGeneratedKeys();
        timesAndNulls();
        pagesOfRows();
        copyAndTimeout();
        metadata();
    }

    static void expect(Object expected, Object found) {
        assert Objects.equals(expected, found) : "expected " + expected + ", found " + found;
    }

    static void run(String sql) throws SQLException {
        connection.createStatement().execute(sql);
    }

    /** Each row's values of these columns, or of its first. */
    static List<String> rows(ResultSet result, String... columns) throws SQLException {
        List<String> rows = new ArrayList<>();
        while (result.next()) {
            StringJoiner row = new StringJoiner("|");
            for (String column : columns) row.add(result.getString(column));
            rows.add(columns.length == 0 ? result.getString(1) : row.toString());
        }
        return rows;
    }

    static List<String> query(String sql) throws SQLException {
        return rows(connection.createStatement().executeQuery(sql));
    }

    static void valuesStayTheSameWhenTransferTurnsBinary() throws SQLException {
        PreparedStatement select = connection.prepareStatement(
            "SELECT timestamp '1955-11-05 06:15:00.5', -12345.670 * ?, date '1969-07-20', ARRAY[1, 2]");
        for (int run = 0; run < 10; run++) {
            select.setInt(1, 1);
            ResultSet row = select.executeQuery();
            row.next();
            expect(LocalDateTime.parse("1955-11-05T06:15:00.5"), row.getObject(1, LocalDateTime.class));
            expect(new BigDecimal("-12345.670"), row.getBigDecimal(2));
            expect("1969-07-20", row.getDate(3).toString());
            expect(List.of(1, 2), List.of((Object[]) row.getArray(4).getArray()));
        }
    }

    static void batchesAndGeneratedKeys() throws SQLException {
        run("CREATE TABLE item (id serial PRIMARY KEY, count int NOT NULL, is_new boolean, price numeric(9, 2))");
        PreparedStatement insert = connection.prepareStatement("INSERT INTO item (count, is_new) VALUES (?, ?)", new String[] {"id"});
        for (long count = 0; count < 8; count++) {
            insert.setLong(1, count);
            insert.setBoolean(2, count % 2 == 0);
            insert.addBatch();
        }
        expect(8, Arrays.stream(insert.executeBatch()).sum());
        expect(List.of("1", "2", "3", "4", "5", "6", "7", "8"), rows(insert.getGeneratedKeys()));
        expect(List.of("12"), query("SELECT sum(count) FROM item WHERE is_new"));
    }

    static void timesAndNulls() throws SQLException {
        run("CREATE TABLE moment (plain timestamp, zoned timestamptz, missing int)");
        LocalDateTime plain = LocalDateTime.parse("2024-03-10T02:30:00.000001");
        OffsetDateTime zoned = OffsetDateTime.parse("2024-03-10T02:30-08:00");
        PreparedStatement insert = connection.prepareStatement("INSERT INTO moment VALUES (?, ?, ?)");
        insert.setObject(1, plain);
        insert.setObject(2, zoned);
        for (int type : new int[] {Types.INTEGER, Types.OTHER}) {
            insert.setNull(3, type);
            insert.execute();
        }
        insert.setObject(3, null);
        insert.execute();
        ResultSet row = connection.createStatement().executeQuery("SELECT plain, zoned, count(*) FROM moment WHERE missing IS NULL GROUP BY 1, 2");
        row.next();
        expect(plain, row.getObject(1, LocalDateTime.class));
        expect(zoned.toInstant(), row.getObject(2, OffsetDateTime.class).toInstant());
        expect(3, row.getInt(3));
    }

    static void pagesOfRows() throws SQLException {
        connection.setAutoCommit(false);
        for (int count : new int[] {12, 13}) {
            Statement paged = connection.createStatement();
            paged.setFetchSize(4);
            int seen = 0;
            for (ResultSet rows = paged.executeQuery("SELECT generate_series(1, " + count + ")"); rows.next(); ) {
                expect(++seen, rows.getInt(1));
                Savepoint before = connection.setSavepoint();
                try {
                    run("SELECT 1 / (count(*) - 8) FROM item");
                    assert false;
                } catch (SQLException failure) {
                    connection.rollback(before);
                }
            }
            expect(count, seen);
        }
        connection.setAutoCommit(true);
    }

    static void copyAndTimeout() throws Exception {
        run("CREATE TABLE note (id int, text text)");
        CopyManager copy = connection.unwrap(PGConnection.class).getCopyAPI();
        String csv = "1,\n2,\"\"\n3,\"a\nb\"\n";
        expect(3L, copy.copyIn("COPY note FROM STDIN CSV", new StringReader(csv), 1));
        StringWriter out = new StringWriter();
        copy.copyOut("COPY (SELECT * FROM note ORDER BY id) TO STDOUT CSV", out);
        expect(csv, out.toString());

        Statement slow = connection.createStatement();
        slow.setQueryTimeout(1);
        try {
            slow.execute("SELECT pg_sleep(600)");
            assert false;
        } catch (SQLException failure) {
            expect("57014", failure.getSQLState());
        }
    }

    static void metadata() throws SQLException {
        run("CREATE TABLE line (item int REFERENCES item, place int, PRIMARY KEY (place, item)); CREATE VIEW cheap AS SELECT price FROM item");
        run("COMMENT ON TABLE item IS 'For sale'; GRANT SELECT ON item TO PUBLIC");
        DatabaseMetaData about = connection.getMetaData();
        expect(15, about.getDatabaseMajorVersion());
        expect(List.of("information_schema", "pg_catalog", "public"), rows(about.getSchemas()));
        assert rows(about.getCatalogs()).contains(connection.getCatalog());
        expect(List.of("item|TABLE|For sale"), rows(about.getTables(null, "public", "item", null), "TABLE_NAME", "TABLE_TYPE", "REMARKS"));
        expect(List.of("cheap"), rows(about.getTables(null, "public", "%", new String[] {"VIEW"}), "TABLE_NAME"));
        expect(
            List.of("id|serial|10|NO|YES", "count|int4|10|NO|NO", "is_new|bool|1|YES|NO", "price|numeric|9|YES|NO"),
            rows(about.getColumns(null, "public", "item", "%"), "COLUMN_NAME", "TYPE_NAME", "COLUMN_SIZE", "IS_NULLABLE", "IS_AUTOINCREMENT"));
        expect(List.of("place|1", "item|2"), rows(about.getPrimaryKeys(null, "public", "line"), "COLUMN_NAME", "KEY_SEQ"));
        expect(List.of("item|id|item"), rows(about.getImportedKeys(null, "public", "line"), "PKTABLE_NAME", "PKCOLUMN_NAME", "FKCOLUMN_NAME"));
        expect(List.of("line"), rows(about.getExportedKeys(null, "public", "item"), "FKTABLE_NAME"));
        expect(List.of("line_pkey|place|A", "line_pkey|item|A"), rows(about.getIndexInfo(null, "public", "line", false, false), "INDEX_NAME", "COLUMN_NAME", "ASC_OR_DESC"));
        expect(List.of("id"), rows(about.getBestRowIdentifier(null, "public", "item", 0, false), "COLUMN_NAME"));
        assert rows(about.getTablePrivileges(null, "public", "item"), "GRANTEE", "PRIVILEGE").contains("PUBLIC|SELECT");
        assert rows(about.getColumnPrivileges(null, "public", "item", "id"), "PRIVILEGE").contains("SELECT");
        assert rows(about.getTypeInfo()).containsAll(List.of("int4", "numeric", "_text"));
        expect(List.of("split_part"), rows(about.getFunctions(null, "pg_catalog", "split_part"), "FUNCTION_NAME"));
        expect(List.of(), rows(about.getProcedures(null, "public", "%")));
        expect(List.of(), rows(about.getUDTs(null, "pg_catalog", "none", null)));
        assert about.getSQLKeywords().contains("ilike");
        expect(63, about.getMaxColumnNameLength());
        expect(Connection.TRANSACTION_READ_COMMITTED, about.getDefaultTransactionIsolation());

        ResultSetMetaData result = connection.prepareStatement("SELECT id AS key, price, 1 FROM item").getMetaData();
        expect(List.of("item", ""), List.of(result.getTableName(1), result.getTableName(3)));
        expect(List.of(ResultSetMetaData.columnNoNulls, 9, 2), List.of(result.isNullable(1), result.getPrecision(2), result.getScale(2)));
        assert result.isAutoIncrement(1);
    }
}
