//! The rows of a running query.

use arrow::array::RecordBatch;
use covey_sql::error::Result;
use futures::stream::BoxStream;

/// A query's rows, in batches. Dropping the stream stops the query on every node.
pub type RowStream = BoxStream<'static, Result<RecordBatch>>;
