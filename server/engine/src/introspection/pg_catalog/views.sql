-- The relations of PostgreSQL 15's catalog that are made from the others.
-- An empty line ends each view.

CREATE VIEW pg_roles AS
SELECT rolname, rolsuper, rolinherit, rolcreaterole, rolcreatedb, rolcanlogin, rolreplication,
    rolconnlimit,
    '********'::text AS rolpassword, rolvaliduntil, rolbypassrls, setconfig AS rolconfig, oid
FROM pg_authid LEFT JOIN pg_db_role_setting ON setrole = oid

CREATE VIEW pg_user AS
SELECT rolname AS usename, oid AS usesysid, rolcreatedb AS usecreatedb, rolsuper AS usesuper,
    rolreplication AS userepl,
    rolbypassrls AS usebypassrls, rolpassword AS passwd, rolvaliduntil AS valuntil,
    rolconfig AS useconfig
FROM pg_roles WHERE rolcanlogin

CREATE VIEW pg_shadow AS
SELECT usename, usesysid, usecreatedb, usesuper, userepl, usebypassrls, rolpassword AS passwd,
    valuntil, useconfig
FROM pg_user JOIN pg_authid ON oid = usesysid

CREATE VIEW pg_group AS
SELECT rolname AS groname, oid AS grosysid,
    ARRAY(SELECT member FROM pg_auth_members WHERE roleid = oid) AS grolist
FROM pg_roles WHERE NOT rolcanlogin

CREATE VIEW pg_tables AS
SELECT nspname AS schemaname, relname AS tablename, pg_get_userbyid(relowner) AS tableowner,
    NULL::name AS tablespace,
    relhasindex AS hasindexes, relhasrules AS hasrules, relhastriggers AS hastriggers,
    relrowsecurity AS rowsecurity
FROM pg_class JOIN pg_namespace home ON home.oid = relnamespace WHERE relkind = 'r'

CREATE VIEW pg_views AS
SELECT nspname AS schemaname, relname AS viewname, pg_get_userbyid(relowner) AS viewowner,
    pg_get_viewdef(pg_class.oid) AS definition
FROM pg_class JOIN pg_namespace home ON home.oid = relnamespace WHERE relkind = 'v'

CREATE VIEW pg_indexes AS
SELECT nspname AS schemaname, indexed.relname AS tablename, own.relname AS indexname,
    NULL::name AS tablespace,
    pg_get_indexdef(indexrelid) AS indexdef
FROM pg_index JOIN pg_class own ON own.oid = indexrelid
    JOIN pg_class indexed ON indexed.oid = indrelid
    JOIN pg_namespace home ON home.oid = own.relnamespace

CREATE VIEW pg_sequences AS
SELECT nspname AS schemaname, relname AS sequencename, pg_get_userbyid(relowner) AS sequenceowner,
    seqtypid::regtype AS data_type, seqstart AS start_value, seqmin AS min_value,
    seqmax AS max_value,
    seqincrement AS increment_by, seqcycle AS cycle, seqcache AS cache_size,
    pg_sequence_last_value(seqrelid) AS last_value
FROM pg_sequence JOIN pg_class ON pg_class.oid = seqrelid
    JOIN pg_namespace home ON home.oid = relnamespace
WHERE NOT pg_is_other_temp_schema(relnamespace)

CREATE VIEW pg_stat_user_indexes AS
SELECT indrelid AS relid, indexrelid, nspname AS schemaname, indexed.relname,
    own.relname AS indexrelname,
    pg_stat_get_numscans(indexrelid) AS idx_scan,
    pg_stat_get_tuples_returned(indexrelid) AS idx_tup_read,
    pg_stat_get_tuples_fetched(indexrelid) AS idx_tup_fetch
FROM pg_index JOIN pg_class own ON own.oid = indexrelid
    JOIN pg_class indexed ON indexed.oid = indrelid
    JOIN pg_namespace home ON home.oid = own.relnamespace

CREATE VIEW pg_stat_user_tables AS
SELECT * FROM pg_stat_all_tables

CREATE VIEW pg_statio_user_tables AS
SELECT relid, schemaname, relname, NULL::int8 AS heap_blks_read, NULL::int8 AS heap_blks_hit,
    NULL::int8 AS idx_blks_read,
    NULL::int8 AS idx_blks_hit, NULL::int8 AS toast_blks_read, NULL::int8 AS toast_blks_hit,
    NULL::int8 AS tidx_blks_read, NULL::int8 AS tidx_blks_hit
FROM pg_stat_all_tables

-- The tables, views and sequences that the current user owns, or has any privilege on.
CREATE VIEW information_schema._pg_relations AS
SELECT current_database() AS table_catalog, nspname AS table_schema, relname AS table_name,
    pg_class.*
FROM pg_class JOIN pg_namespace home ON home.oid = relnamespace
WHERE relkind <> 'i' AND NOT pg_is_other_temp_schema(relnamespace)
    AND _pg_is_accessible(pg_class.oid)

CREATE VIEW information_schema._pg_constraints AS
SELECT table_catalog AS constraint_catalog, table_schema AS constraint_schema,
    conname AS constraint_name,
    table_catalog, table_schema, table_name, pg_constraint.*
FROM pg_constraint JOIN information_schema._pg_relations constrained ON constrained.oid = conrelid

-- The standard counts NOT NULL as a check.
CREATE VIEW information_schema._pg_not_nulls AS
SELECT table_catalog, table_schema, table_name, attname,
    format('%s_%s_%s_not_null', relnamespace, attrelid, attnum)::name AS constraint_name
FROM information_schema._pg_relations JOIN pg_attribute ON attrelid = oid
WHERE attnotnull AND relkind = 'r'

CREATE VIEW information_schema._pg_view_reads AS
SELECT reader.table_catalog AS view_catalog, reader.table_schema AS view_schema,
    reader.table_name AS view_name,
    source.table_catalog, source.table_schema, source.table_name, refobjid, refobjsubid
FROM pg_depend JOIN information_schema._pg_relations reader ON reader.oid = objid
    JOIN information_schema._pg_relations source ON source.oid = refobjid
WHERE classid = 'pg_rewrite'::regclass AND deptype = 'n' AND source.relkind <> 'S'

CREATE VIEW information_schema.information_schema_catalog_name AS
SELECT current_database() AS catalog_name

CREATE VIEW information_schema.character_sets AS
SELECT NULL::name AS character_set_catalog, NULL::name AS character_set_schema,
    'UTF8'::name AS character_set_name,
    'UCS'::name AS character_repertoire, 'UTF8'::name AS form_of_use,
    current_database() AS default_collate_catalog,
    'pg_catalog'::name AS default_collate_schema, 'C'::name AS default_collate_name

CREATE VIEW information_schema.collations AS
SELECT current_database() AS collation_catalog, 'pg_catalog'::name AS collation_schema,
    collname AS collation_name,
    'NO PAD'::varchar AS pad_attribute
FROM pg_collation

CREATE VIEW information_schema.enabled_roles AS
SELECT rolname AS role_name FROM pg_roles WHERE pg_has_role(oid, 'USAGE')

CREATE VIEW information_schema.applicable_roles AS
SELECT pg_get_userbyid(member) AS grantee, pg_get_userbyid(roleid) AS role_name,
    _pg_yes_or_no(admin_option) AS is_grantable
FROM pg_auth_members WHERE pg_has_role(member, 'USAGE')

CREATE VIEW information_schema.schemata AS
SELECT current_database() AS catalog_name, nspname AS schema_name,
    pg_get_userbyid(nspowner) AS schema_owner,
    NULL::name AS default_character_set_catalog, NULL::name AS default_character_set_schema,
    NULL::name AS default_character_set_name, NULL::varchar AS sql_path
FROM pg_namespace WHERE _pg_is_accessible(oid)

CREATE VIEW information_schema.tables AS
SELECT table_catalog, table_schema, table_name,
    CASE WHEN relpersistence = 't' THEN 'LOCAL TEMPORARY' WHEN relkind = 'v' THEN 'VIEW'
        ELSE 'BASE TABLE' END::varchar
        AS table_type,
    NULL::name AS self_referencing_column_name, NULL::varchar AS reference_generation,
    NULL::name AS user_defined_type_catalog, NULL::name AS user_defined_type_schema,
    NULL::name AS user_defined_type_name,
    _pg_yes_or_no(relkind = 'r') AS is_insertable_into, _pg_yes_or_no(false) AS is_typed,
    NULL::varchar AS commit_action
FROM information_schema._pg_relations WHERE relkind <> 'S'

CREATE VIEW information_schema.views AS
SELECT table_catalog, table_schema, table_name,
    CASE WHEN pg_has_role(relowner, 'USAGE') THEN pg_get_viewdef(oid) END::varchar
        AS view_definition,
    'NONE'::varchar AS check_option, never AS is_updatable, never AS is_insertable_into,
    never AS is_trigger_updatable,
    never AS is_trigger_deletable, never AS is_trigger_insertable_into
FROM information_schema._pg_relations, _pg_yes_or_no(false) never WHERE relkind = 'v'

CREATE VIEW information_schema.columns AS
SELECT table_catalog, table_schema, table_name, attname AS column_name,
    attnum::int4 AS ordinal_position,
    adbin::varchar AS column_default, _pg_yes_or_no(NOT attnotnull) AS is_nullable,
    CASE WHEN typcategory = 'A' THEN 'ARRAY' ELSE format_type(atttypid, NULL) END::varchar
        AS data_type,
    _pg_char_max_length(atttypid, atttypmod) AS character_maximum_length,
    _pg_char_octet_length(atttypid, atttypmod) AS character_octet_length,
    _pg_numeric_precision(atttypid, atttypmod) AS numeric_precision,
    _pg_numeric_precision_radix(atttypid, atttypmod) AS numeric_precision_radix,
    _pg_numeric_scale(atttypid, atttypmod) AS numeric_scale,
    _pg_datetime_precision(atttypid, atttypmod) AS datetime_precision,
    upper(substring(format_type(atttypid, atttypmod), '^interval (.*)'))::varchar AS interval_type,
    NULL::int4 AS interval_precision,
    NULL::name AS character_set_catalog, NULL::name AS character_set_schema,
    NULL::name AS character_set_name,
    NULL::name AS collation_catalog, NULL::name AS collation_schema, NULL::name AS collation_name,
    NULL::name AS domain_catalog, NULL::name AS domain_schema, NULL::name AS domain_name,
    table_catalog AS udt_catalog, 'pg_catalog'::name AS udt_schema, typname AS udt_name,
    NULL::name AS scope_catalog, NULL::name AS scope_schema, NULL::name AS scope_name,
    NULL::int4 AS maximum_cardinality, attnum::name AS dtd_identifier,
    _pg_yes_or_no(false) AS is_self_referencing,
    _pg_yes_or_no(attidentity <> '') AS is_identity,
    CASE attidentity WHEN 'a' THEN 'ALWAYS' WHEN 'd' THEN 'BY DEFAULT' END::varchar
        AS identity_generation,
    seqstart::varchar AS identity_start, seqincrement::varchar AS identity_increment,
    seqmax::varchar AS identity_maximum,
    seqmin::varchar AS identity_minimum, _pg_yes_or_no(seqcycle IS TRUE) AS identity_cycle,
    'NEVER'::varchar AS is_generated, NULL::varchar AS generation_expression,
    _pg_yes_or_no(relkind = 'r') AS is_updatable
FROM information_schema._pg_relations holder JOIN pg_attribute ON attrelid = holder.oid
    JOIN pg_type ON pg_type.oid = atttypid
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    LEFT JOIN (pg_sequence JOIN pg_depend ON objid = seqrelid AND deptype = 'i')
        ON (refobjid, refobjsubid) = (attrelid, attnum)
WHERE relkind <> 'S'

CREATE VIEW information_schema.sequences AS
SELECT table_catalog AS sequence_catalog, table_schema AS sequence_schema,
    table_name AS sequence_name,
    format_type(seqtypid, NULL)::varchar AS data_type,
    _pg_numeric_precision(seqtypid, -1) AS numeric_precision,
    2 AS numeric_precision_radix, 0 AS numeric_scale, seqstart::varchar AS start_value,
    seqmin::varchar AS minimum_value,
    seqmax::varchar AS maximum_value, seqincrement::varchar AS increment,
    _pg_yes_or_no(seqcycle) AS cycle_option
FROM information_schema._pg_relations JOIN pg_sequence ON seqrelid = oid
WHERE NOT EXISTS (SELECT FROM pg_depend WHERE objid = seqrelid AND deptype = 'i')

CREATE VIEW information_schema.table_constraints AS
SELECT constraint_catalog, constraint_schema, constraint_name, table_catalog, table_schema,
    table_name,
    CASE contype WHEN 'p' THEN 'PRIMARY KEY' WHEN 'u' THEN 'UNIQUE' WHEN 'f' THEN 'FOREIGN KEY'
        ELSE 'CHECK' END::varchar
        AS constraint_type,
    never AS is_deferrable, never AS initially_deferred, _pg_yes_or_no(contype <> 'f') AS enforced,
    CASE WHEN contype = 'u' THEN _pg_yes_or_no(NOT indnullsnotdistinct) END AS nulls_distinct
FROM information_schema._pg_constraints LEFT JOIN pg_index ON indexrelid = conindid,
    _pg_yes_or_no(false) never
UNION ALL
SELECT table_catalog, table_schema, constraint_name, table_catalog, table_schema, table_name,
    'CHECK', 'NO', 'NO', 'YES', NULL
FROM information_schema._pg_not_nulls

CREATE VIEW information_schema.check_constraints AS
SELECT constraint_catalog, constraint_schema, constraint_name,
    ('(' || conbin::text || ')')::varchar AS check_clause
FROM information_schema._pg_constraints WHERE contype = 'c'
UNION ALL
SELECT table_catalog, table_schema, constraint_name, (attname || ' IS NOT NULL')::varchar
FROM information_schema._pg_not_nulls

CREATE VIEW information_schema.key_column_usage AS
SELECT constraint_catalog, constraint_schema, constraint_name, table_catalog, table_schema,
    table_name,
    attname AS column_name, array_position(conkey, attnum) AS ordinal_position,
    array_position(indkey::int2[], confkey[array_position(conkey, attnum)]) + 1
        AS position_in_unique_constraint
FROM information_schema._pg_constraints
    JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
    LEFT JOIN pg_index ON indexrelid = conindid AND contype = 'f'
WHERE contype <> 'c'

CREATE VIEW information_schema.referential_constraints AS
WITH actions (code, words) AS (
    VALUES ('a', 'NO ACTION'), ('r', 'RESTRICT'), ('c', 'CASCADE'), ('n', 'SET NULL'),
    ('d', 'SET DEFAULT'))
SELECT own.constraint_catalog, own.constraint_schema, own.constraint_name,
    other.constraint_catalog AS unique_constraint_catalog,
    other.constraint_schema AS unique_constraint_schema,
    other.constraint_name AS unique_constraint_name,
    CASE own.confmatchtype WHEN 'f' THEN 'FULL' ELSE 'NONE' END::varchar AS match_option,
    on_update.words::varchar AS update_rule, on_delete.words::varchar AS delete_rule
FROM information_schema._pg_constraints own
    JOIN actions on_update ON on_update.code = own.confupdtype
    JOIN actions on_delete ON on_delete.code = own.confdeltype
    LEFT JOIN information_schema._pg_constraints other ON other.oid = own.conindid

CREATE VIEW information_schema.constraint_column_usage AS
SELECT used.table_catalog, used.table_schema, used.table_name, attname AS column_name,
    constraint_catalog, constraint_schema, constraint_name
FROM information_schema._pg_constraints
    JOIN information_schema._pg_relations used ON used.oid = CASE contype WHEN 'f' THEN confrelid
        ELSE conrelid END
    JOIN pg_attribute ON attrelid = used.oid AND attnum = ANY (coalesce(confkey, conkey))

CREATE VIEW information_schema.constraint_table_usage AS
SELECT used.table_catalog, used.table_schema, used.table_name, constraint_catalog,
    constraint_schema, constraint_name
FROM information_schema._pg_constraints
    JOIN information_schema._pg_relations used ON used.oid = CASE contype WHEN 'f' THEN confrelid
        ELSE conrelid END
WHERE contype <> 'c'

CREATE VIEW information_schema.view_table_usage AS
SELECT DISTINCT view_catalog, view_schema, view_name, table_catalog, table_schema, table_name
FROM information_schema._pg_view_reads

CREATE VIEW information_schema.view_column_usage AS
SELECT view_catalog, view_schema, view_name, table_catalog, table_schema, table_name,
    attname AS column_name
FROM information_schema._pg_view_reads
    JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)

CREATE VIEW information_schema.table_privileges AS
SELECT pg_get_userbyid(item.grantor) AS grantor,
    CASE item.grantee WHEN 0 THEN 'PUBLIC' ELSE pg_get_userbyid(item.grantee) END AS grantee,
    table_catalog, table_schema, table_name, privilege_type::varchar,
    _pg_yes_or_no(item.is_grantable OR item.grantee = relowner) AS is_grantable,
    _pg_yes_or_no(privilege_type = 'SELECT') AS with_hierarchy
FROM information_schema._pg_relations, aclexplode(coalesce(relacl, acldefault('r', relowner))) item
WHERE relkind <> 'S' AND (item.grantee = 0 OR pg_has_role(item.grantee, 'USAGE')
    OR pg_has_role(item.grantor, 'USAGE'))

CREATE VIEW information_schema.role_table_grants AS
SELECT * FROM information_schema.table_privileges
WHERE grantee <> 'PUBLIC' OR pg_has_role(grantor, 'USAGE')

CREATE VIEW information_schema.column_privileges AS
SELECT grantor, grantee, table_catalog, table_schema, table_name, column_name, privilege_type,
    is_grantable
FROM information_schema.table_privileges
    JOIN information_schema.columns USING (table_catalog, table_schema, table_name)
WHERE privilege_type IN ('SELECT', 'INSERT', 'UPDATE', 'REFERENCES')
