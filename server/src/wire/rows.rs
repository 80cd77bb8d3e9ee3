//! Sends a result's rows as they come, and only as fast as the client reads them.

use arrow::array::RecordBatch;
use bytes::{BufMut, BytesMut};
use covey_engine::session::{Interrupt, RowStream, Tag};
use covey_planner::bind::ResultColumn;
use covey_sql::error::Error;
use covey_sql::types::{Style, WireType, write_binary, write_error, write_text};
use futures::TryStreamExt;
use pgwire::messages::data::{
    FORMAT_CODE_BINARY, FieldDescription, MESSAGE_TYPE_BYTE_DATA_ROW, RowDescription,
};

use super::socket::{Result, Socket, write_with_length};

/// A NULL stands where a value's length would.
const NULL: i32 = -1;

/// Whether the value at `position` is in binary. No codes mean text, and one code holds for all.
pub(super) fn is_binary(format_codes: &[i16], position: usize) -> bool {
    format_codes.get(position).or(format_codes.first()) == Some(&FORMAT_CODE_BINARY)
}

pub(super) fn describe_rows(columns: &[ResultColumn], format_codes: &[i16]) -> RowDescription {
    let mut fields = Vec::with_capacity(columns.len());
    for (position, column) in columns.iter().enumerate() {
        let wire_type = WireType::of(column.sql_type);
        let (table_oid, column_number) = column.origin.unwrap_or_default();
        fields.push(FieldDescription::new(
            column.name.clone(),
            table_oid.cast_signed(),
            column_number,
            wire_type.oid,
            wire_type.size_bytes,
            wire_type.modifier,
            is_binary(format_codes, position).into(),
        ));
    }
    RowDescription::new(fields)
}

/// The rows of a result that have not been sent yet.
pub(super) struct Cursor {
    pub(super) columns: Vec<ResultColumn>,
    rows: RowStream,
    /// The rows that have come, but were more than the client asked for.
    leftover: Option<RecordBatch>,
    tag: Tag,
    style: Style,
}

impl Cursor {
    pub(super) fn new(columns: Vec<ResultColumn>, rows: RowStream, tag: Tag, style: Style) -> Self {
        Self {
            columns,
            rows,
            leftover: None,
            tag,
            style,
        }
    }

    /// The format codes for a simple query, in which the client cannot ask for any.
    pub(super) fn default_format_codes(&self) -> &'static [i16] {
        match self.tag {
            Tag::Fetch { is_binary: true } => &[FORMAT_CODE_BINARY],
            _ => &[],
        }
    }

    /// Sends rows. Gives the command tag at their end, or `None` if it stopped at `max_rows`.
    pub(super) async fn send_rows(
        &mut self,
        socket: &mut Socket,
        interrupt: &Interrupt,
        format_codes: &[i16],
        max_rows: Option<usize>,
    ) -> Result<Option<String>> {
        let max_rows = max_rows.unwrap_or(usize::MAX);
        let mut sent_count = 0;
        while sent_count < max_rows {
            let Some(batch) = self.next_batch(socket, interrupt).await? else {
                return Ok(Some(self.command_tag(sent_count)));
            };
            let count = batch.num_rows().min(max_rows - sent_count);
            for row in 0..count {
                socket.send_with(MESSAGE_TYPE_BYTE_DATA_ROW, |out| {
                    self.write_row(out, &batch, row, format_codes)
                })?;
                socket.flush_if_full().await?;
            }
            sent_count += count;
            if count < batch.num_rows() {
                self.leftover = Some(batch.slice(count, batch.num_rows() - count));
            }
        }
        Ok(None)
    }

    async fn next_batch(
        &mut self,
        socket: &mut Socket,
        interrupt: &Interrupt,
    ) -> Result<Option<RecordBatch>> {
        if let Some(batch) = self.leftover.take() {
            return Ok(Some(batch));
        }
        match self.tag {
            // The statement has done its work already, so it is too late to interrupt it.
            Tag::Whole(_) => Ok(self.rows.try_next().await?),
            _ => interrupt.attend(socket, self.rows.try_next()).await,
        }
    }

    fn command_tag(&self, row_count: usize) -> String {
        match &self.tag {
            Tag::Select => format!("SELECT {row_count}"),
            Tag::Fetch { .. } => format!("FETCH {row_count}"),
            Tag::Whole(command_tag) => command_tag.clone(),
        }
    }

    fn write_row(
        &self,
        out: &mut BytesMut,
        batch: &RecordBatch,
        row: usize,
        format_codes: &[i16],
    ) -> Result<(), Error> {
        out.put_u16(self.columns.len() as u16);
        for (position, (column, values)) in self.columns.iter().zip(batch.columns()).enumerate() {
            if values.is_null(row) {
                out.put_i32(NULL);
                continue;
            }
            write_with_length(out, 0, |out| {
                let written = if is_binary(format_codes, position) {
                    write_binary(out, values, row, column.sql_type)
                } else {
                    write_text(out, values, row, column.sql_type, &self.style)
                };
                written.map_err(write_error)
            })?;
        }
        Ok(())
    }
}
