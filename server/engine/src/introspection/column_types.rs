//! Names for the column types of system tables that are long to write out.

use covey_sql::types::SqlType;
pub(crate) use covey_sql::types::{INTERVAL, NUMERIC, TEXT_ARRAY, TIMESTAMPTZ};
use covey_storage::values::{Element, Opaque, Registry};

pub(crate) const ACL_ARRAY: SqlType =
    SqlType::Array(Element::new(&SqlType::Opaque(Opaque::AclItem)));
pub(crate) const INET: SqlType = SqlType::Opaque(Opaque::Inet);
pub(crate) const INT2_ARRAY: SqlType = SqlType::Array(Element::new(&SqlType::SmallInt));
pub(crate) const INT2_VECTOR: SqlType = SqlType::Vector(Element::new(&SqlType::SmallInt));
pub(crate) const LETTER_ARRAY: SqlType = SqlType::Array(Element::new(&SqlType::Letter));
pub(crate) const LSN: SqlType = SqlType::Opaque(Opaque::Lsn);
pub(crate) const NAME_ARRAY: SqlType = SqlType::Array(Element::new(&SqlType::Name));
pub(crate) const NODE_TREE: SqlType = SqlType::Opaque(Opaque::NodeTree);
pub(crate) const OID_ARRAY: SqlType = SqlType::Array(Element::new(&SqlType::Oid));
pub(crate) const OID_VECTOR: SqlType = SqlType::Vector(Element::new(&SqlType::Oid));
pub(crate) const REAL_ARRAY: SqlType = SqlType::Array(Element::new(&SqlType::Real));
pub(crate) const REGPROC: SqlType = SqlType::Reg(Registry::Proc);
pub(crate) const REGTYPE_ARRAY: SqlType =
    SqlType::Array(Element::new(&SqlType::Reg(Registry::Type)));
pub(crate) const VARCHAR: SqlType = SqlType::Varchar(None);
pub(crate) const XID: SqlType = SqlType::Opaque(Opaque::Xid);
