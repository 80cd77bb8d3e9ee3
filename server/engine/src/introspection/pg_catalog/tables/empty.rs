//! PostgreSQL's tables about things that covey does not have. Clients read them, so they exist.

use covey_sql::types::SqlType::{Boolean, Bytes, Integer, Letter, Name, Oid, Real, SmallInt, Text};

use crate::introspection::column_types::{
    ACL_ARRAY, INT2_VECTOR, LETTER_ARRAY, LSN, NODE_TREE, OID_ARRAY, OID_VECTOR, REGPROC,
    TEXT_ARRAY,
};
use crate::introspection::{Readers, SystemTable};

pub(super) const TABLES: &[SystemTable] = &[
    SystemTable {
        name: "pg_aggregate",
        oid: Some(2600),
        columns: &[
            ("aggfnoid", REGPROC),
            ("aggkind", Letter),
            ("aggnumdirectargs", SmallInt),
            ("aggtransfn", REGPROC),
            ("aggfinalfn", REGPROC),
            ("aggcombinefn", REGPROC),
            ("aggserialfn", REGPROC),
            ("aggdeserialfn", REGPROC),
            ("aggmtransfn", REGPROC),
            ("aggminvtransfn", REGPROC),
            ("aggmfinalfn", REGPROC),
            ("aggfinalextra", Boolean),
            ("aggmfinalextra", Boolean),
            ("aggfinalmodify", Letter),
            ("aggmfinalmodify", Letter),
            ("aggsortop", Oid),
            ("aggtranstype", Oid),
            ("aggtransspace", Integer),
            ("aggmtranstype", Oid),
            ("aggmtransspace", Integer),
            ("agginitval", Text),
            ("aggminitval", Text),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_amop",
        oid: Some(2602),
        columns: &[
            ("oid", Oid),
            ("amopfamily", Oid),
            ("amoplefttype", Oid),
            ("amoprighttype", Oid),
            ("amopstrategy", SmallInt),
            ("amoppurpose", Letter),
            ("amopopr", Oid),
            ("amopmethod", Oid),
            ("amopsortfamily", Oid),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_amproc",
        oid: Some(2603),
        columns: &[
            ("oid", Oid),
            ("amprocfamily", Oid),
            ("amproclefttype", Oid),
            ("amprocrighttype", Oid),
            ("amprocnum", SmallInt),
            ("amproc", REGPROC),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_cast",
        oid: Some(2605),
        columns: &[
            ("oid", Oid),
            ("castsource", Oid),
            ("casttarget", Oid),
            ("castfunc", Oid),
            ("castcontext", Letter),
            ("castmethod", Letter),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_conversion",
        oid: Some(2607),
        columns: &[
            ("oid", Oid),
            ("conname", Name),
            ("connamespace", Oid),
            ("conowner", Oid),
            ("conforencoding", Integer),
            ("contoencoding", Integer),
            ("conproc", REGPROC),
            ("condefault", Boolean),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_default_acl",
        oid: Some(826),
        columns: &[
            ("oid", Oid),
            ("defaclrole", Oid),
            ("defaclnamespace", Oid),
            ("defaclobjtype", Letter),
            ("defaclacl", ACL_ARRAY),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_enum",
        oid: Some(3501),
        columns: &[
            ("oid", Oid),
            ("enumtypid", Oid),
            ("enumsortorder", Real),
            ("enumlabel", Name),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_event_trigger",
        oid: Some(3466),
        columns: &[
            ("oid", Oid),
            ("evtname", Name),
            ("evtevent", Name),
            ("evtowner", Oid),
            ("evtfoid", Oid),
            ("evtenabled", Letter),
            ("evttags", TEXT_ARRAY),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_extension",
        oid: Some(3079),
        columns: &[
            ("oid", Oid),
            ("extname", Name),
            ("extowner", Oid),
            ("extnamespace", Oid),
            ("extrelocatable", Boolean),
            ("extversion", Text),
            ("extconfig", OID_ARRAY),
            ("extcondition", TEXT_ARRAY),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_foreign_data_wrapper",
        oid: Some(2328),
        columns: &[
            ("oid", Oid),
            ("fdwname", Name),
            ("fdwowner", Oid),
            ("fdwhandler", Oid),
            ("fdwvalidator", Oid),
            ("fdwacl", ACL_ARRAY),
            ("fdwoptions", TEXT_ARRAY),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_foreign_server",
        oid: Some(1417),
        columns: &[
            ("oid", Oid),
            ("srvname", Name),
            ("srvowner", Oid),
            ("srvfdw", Oid),
            ("srvtype", Text),
            ("srvversion", Text),
            ("srvacl", ACL_ARRAY),
            ("srvoptions", TEXT_ARRAY),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_foreign_table",
        oid: Some(3118),
        columns: &[
            ("ftrelid", Oid),
            ("ftserver", Oid),
            ("ftoptions", TEXT_ARRAY),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_inherits",
        oid: Some(2611),
        columns: &[
            ("inhrelid", Oid),
            ("inhparent", Oid),
            ("inhseqno", Integer),
            ("inhdetachpending", Boolean),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_init_privs",
        oid: Some(3394),
        columns: &[
            ("objoid", Oid),
            ("classoid", Oid),
            ("objsubid", Integer),
            ("privtype", Letter),
            ("initprivs", ACL_ARRAY),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_largeobject",
        oid: Some(2613),
        readers: Readers::Superusers,
        columns: &[("loid", Oid), ("pageno", Integer), ("data", Bytes)],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_largeobject_metadata",
        oid: Some(2995),
        columns: &[("oid", Oid), ("lomowner", Oid), ("lomacl", ACL_ARRAY)],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_opclass",
        oid: Some(2616),
        columns: &[
            ("oid", Oid),
            ("opcmethod", Oid),
            ("opcname", Name),
            ("opcnamespace", Oid),
            ("opcowner", Oid),
            ("opcfamily", Oid),
            ("opcintype", Oid),
            ("opcdefault", Boolean),
            ("opckeytype", Oid),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_operator",
        oid: Some(2617),
        columns: &[
            ("oid", Oid),
            ("oprname", Name),
            ("oprnamespace", Oid),
            ("oprowner", Oid),
            ("oprkind", Letter),
            ("oprcanmerge", Boolean),
            ("oprcanhash", Boolean),
            ("oprleft", Oid),
            ("oprright", Oid),
            ("oprresult", Oid),
            ("oprcom", Oid),
            ("oprnegate", Oid),
            ("oprcode", REGPROC),
            ("oprrest", REGPROC),
            ("oprjoin", REGPROC),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_opfamily",
        oid: Some(2753),
        columns: &[
            ("oid", Oid),
            ("opfmethod", Oid),
            ("opfname", Name),
            ("opfnamespace", Oid),
            ("opfowner", Oid),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_parameter_acl",
        oid: Some(6243),
        columns: &[("oid", Oid), ("parname", Text), ("paracl", ACL_ARRAY)],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_partitioned_table",
        oid: Some(3350),
        columns: &[
            ("partrelid", Oid),
            ("partstrat", Letter),
            ("partnatts", SmallInt),
            ("partdefid", Oid),
            ("partattrs", INT2_VECTOR),
            ("partclass", OID_VECTOR),
            ("partcollation", OID_VECTOR),
            ("partexprs", NODE_TREE),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_policy",
        oid: Some(3256),
        columns: &[
            ("oid", Oid),
            ("polname", Name),
            ("polrelid", Oid),
            ("polcmd", Letter),
            ("polpermissive", Boolean),
            ("polroles", OID_ARRAY),
            ("polqual", NODE_TREE),
            ("polwithcheck", NODE_TREE),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_publication",
        oid: Some(6104),
        columns: &[
            ("oid", Oid),
            ("pubname", Name),
            ("pubowner", Oid),
            ("puballtables", Boolean),
            ("pubinsert", Boolean),
            ("pubupdate", Boolean),
            ("pubdelete", Boolean),
            ("pubtruncate", Boolean),
            ("pubviaroot", Boolean),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_publication_namespace",
        oid: Some(6237),
        columns: &[("oid", Oid), ("pnpubid", Oid), ("pnnspid", Oid)],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_publication_rel",
        oid: Some(6106),
        columns: &[
            ("oid", Oid),
            ("prpubid", Oid),
            ("prrelid", Oid),
            ("prqual", NODE_TREE),
            ("prattrs", INT2_VECTOR),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_range",
        oid: Some(3541),
        columns: &[
            ("rngtypid", Oid),
            ("rngsubtype", Oid),
            ("rngmultitypid", Oid),
            ("rngcollation", Oid),
            ("rngsubopc", Oid),
            ("rngcanonical", REGPROC),
            ("rngsubdiff", REGPROC),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_replication_origin",
        oid: Some(6000),
        columns: &[("roident", Oid), ("roname", Text)],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_seclabel",
        oid: Some(3596),
        columns: &[
            ("objoid", Oid),
            ("classoid", Oid),
            ("objsubid", Integer),
            ("provider", Text),
            ("label", Text),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_shdepend",
        oid: Some(1214),
        columns: &[
            ("dbid", Oid),
            ("classid", Oid),
            ("objid", Oid),
            ("objsubid", Integer),
            ("refclassid", Oid),
            ("refobjid", Oid),
            ("deptype", Letter),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_shseclabel",
        oid: Some(3592),
        columns: &[
            ("objoid", Oid),
            ("classoid", Oid),
            ("provider", Text),
            ("label", Text),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_statistic_ext",
        oid: Some(3381),
        columns: &[
            ("oid", Oid),
            ("stxrelid", Oid),
            ("stxname", Name),
            ("stxnamespace", Oid),
            ("stxowner", Oid),
            ("stxstattarget", Integer),
            ("stxkeys", INT2_VECTOR),
            ("stxkind", LETTER_ARRAY),
            ("stxexprs", NODE_TREE),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_subscription",
        oid: Some(6100),
        columns: &[
            ("oid", Oid),
            ("subdbid", Oid),
            ("subskiplsn", LSN),
            ("subname", Name),
            ("subowner", Oid),
            ("subenabled", Boolean),
            ("subbinary", Boolean),
            ("substream", Boolean),
            ("subtwophasestate", Letter),
            ("subdisableonerr", Boolean),
            ("subconninfo", Text),
            ("subslotname", Name),
            ("subsynccommit", Text),
            ("subpublications", TEXT_ARRAY),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_subscription_rel",
        oid: Some(6102),
        columns: &[
            ("srsubid", Oid),
            ("srrelid", Oid),
            ("srsubstate", Letter),
            ("srsublsn", LSN),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_transform",
        oid: Some(3576),
        columns: &[
            ("oid", Oid),
            ("trftype", Oid),
            ("trflang", Oid),
            ("trffromsql", REGPROC),
            ("trftosql", REGPROC),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_trigger",
        oid: Some(2620),
        columns: &[
            ("oid", Oid),
            ("tgrelid", Oid),
            ("tgparentid", Oid),
            ("tgname", Name),
            ("tgfoid", Oid),
            ("tgtype", SmallInt),
            ("tgenabled", Letter),
            ("tgisinternal", Boolean),
            ("tgconstrrelid", Oid),
            ("tgconstrindid", Oid),
            ("tgconstraint", Oid),
            ("tgdeferrable", Boolean),
            ("tginitdeferred", Boolean),
            ("tgnargs", SmallInt),
            ("tgattr", INT2_VECTOR),
            ("tgargs", Bytes),
            ("tgqual", NODE_TREE),
            ("tgoldtable", Name),
            ("tgnewtable", Name),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_ts_config",
        oid: Some(3602),
        columns: &[
            ("oid", Oid),
            ("cfgname", Name),
            ("cfgnamespace", Oid),
            ("cfgowner", Oid),
            ("cfgparser", Oid),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_ts_config_map",
        oid: Some(3603),
        columns: &[
            ("mapcfg", Oid),
            ("maptokentype", Integer),
            ("mapseqno", Integer),
            ("mapdict", Oid),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_ts_dict",
        oid: Some(3600),
        columns: &[
            ("oid", Oid),
            ("dictname", Name),
            ("dictnamespace", Oid),
            ("dictowner", Oid),
            ("dicttemplate", Oid),
            ("dictinitoption", Text),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_ts_parser",
        oid: Some(3601),
        columns: &[
            ("oid", Oid),
            ("prsname", Name),
            ("prsnamespace", Oid),
            ("prsstart", REGPROC),
            ("prstoken", REGPROC),
            ("prsend", REGPROC),
            ("prsheadline", REGPROC),
            ("prslextype", REGPROC),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_ts_template",
        oid: Some(3764),
        columns: &[
            ("oid", Oid),
            ("tmplname", Name),
            ("tmplnamespace", Oid),
            ("tmplinit", REGPROC),
            ("tmpllexize", REGPROC),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
    SystemTable {
        name: "pg_user_mapping",
        oid: Some(1418),
        columns: &[
            ("oid", Oid),
            ("umuser", Oid),
            ("umserver", Oid),
            ("umoptions", TEXT_ARRAY),
        ],
        ..SystemTable::IN_PG_CATALOG
    },
];
