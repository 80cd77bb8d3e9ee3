//! Walks through Arrow's structs and lists to their *leaves*, the arrays that have no children.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, FieldRef};

/// The values from a column's first list to its last. A slice of a column holds others too.
pub fn used_values(lists: &ListArray) -> ArrayRef {
    let offsets = lists.value_offsets();
    let start = offsets[0] as usize;
    let end = offsets[lists.len()] as usize;
    lists.values().slice(start, end - start)
}

/// Makes the same lists of other values, one for each of [`used_values`].
pub(crate) fn with_values(lists: &ListArray, field: FieldRef, values: ArrayRef) -> ArrayRef {
    let offsets = OffsetBuffer::from_lengths(lists.offsets().lengths());
    let nulls = lists.nulls().cloned();
    Arc::new(ListArray::new(field, offsets, values, nulls))
}

/// Replaces each leaf of a column with one of the same length. Values that no list uses are left
/// out.
#[recursive::recursive]
pub(crate) fn map_leaves(column: &ArrayRef, map: fn(&ArrayRef) -> ArrayRef) -> ArrayRef {
    match column.data_type() {
        DataType::List(field) => {
            let lists = column.as_list();
            let values = map_leaves(&used_values(lists), map);
            with_values(lists, retyped(field, values.data_type().clone()), values)
        }
        DataType::Struct(fields) => {
            let mut new_fields = Vec::new();
            let mut children = Vec::new();
            for (field, child) in fields.iter().zip(column.as_struct().columns()) {
                let child = map_leaves(child, map);
                new_fields.push(retyped(field, child.data_type().clone()));
                children.push(child);
            }
            let nulls = column.nulls().cloned();
            Arc::new(StructArray::new(new_fields.into(), children, nulls))
        }
        _ => map(column),
    }
}

/// Replaces the type of each leaf.
pub(crate) fn map_leaf_types(data_type: &DataType, map: fn(&DataType) -> DataType) -> DataType {
    let map_field = |field: &FieldRef| retyped(field, map_leaf_types(field.data_type(), map));
    match data_type {
        DataType::List(field) => DataType::List(map_field(field)),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(map_field).collect()),
        leaf => map(leaf),
    }
}

fn retyped(field: &FieldRef, data_type: DataType) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}
