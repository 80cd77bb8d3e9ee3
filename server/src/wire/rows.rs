//! Sends a result's rows as they come, and only as fast as the client reads them.

use arrow::array::RecordBatch;
use bytes::{BufMut, BytesMut};
use covey_engine::session::{Interrupt, RowStream, Tag};
use covey_planner::bind::ResultColumn;
use covey_sql::error::{Error, SqlState};
use covey_sql::types::{Style, WireType, write_binary, write_text};
use futures::TryStreamExt;
use pgwire::messages::data::{FieldDescription, MESSAGE_TYPE_BYTE_DATA_ROW, RowDescription};

use super::socket::{Result, Socket, with_length};

/// Whether the value at `place` is in binary. No codes mean text, and one code holds for all.
pub(super) fn is_binary(format_codes: &[i16], place: usize) -> bool {
    format_codes.get(place).or(format_codes.first()) == Some(&1)
}

pub(super) fn describe_rows(columns: &[ResultColumn], format_codes: &[i16]) -> RowDescription {
    let describe = |(place, column): (usize, &ResultColumn)| {
        let WireType {
            oid,
            size_bytes,
            modifier,
        } = WireType::of(column.sql_type);
        let (table, number) = column.origin.unwrap_or_default();
        FieldDescription::new(
            column.name.clone(),
            table.cast_signed(),
            number,
            oid,
            size_bytes,
            modifier,
            is_binary(format_codes, place).into(),
        )
    };
    RowDescription::new(columns.iter().enumerate().map(describe).collect())
}

pub(super) struct Cursor {
    pub(super) columns: Vec<ResultColumn>,
    rows: RowStream,
    /// Rows that have come, but were more than the client asked for.
    held: Option<RecordBatch>,
    tag: Tag,
    style: Style,
}

impl Cursor {
    pub(super) fn new(columns: Vec<ResultColumn>, rows: RowStream, tag: Tag, style: Style) -> Self {
        Self {
            columns,
            rows,
            held: None,
            tag,
            style,
        }
    }

    /// For a client that cannot ask for any.
    pub(super) fn own_format_codes(&self) -> &'static [i16] {
        if matches!(self.tag, Tag::Fetch { is_binary: true }) {
            &[1]
        } else {
            &[]
        }
    }

    /// Gives the command tag, or `None` if it stopped at `limit`.
    pub(super) async fn send_rows(
        &mut self,
        socket: &mut Socket,
        interrupt: &Interrupt,
        format_codes: &[i16],
        limit: Option<usize>,
    ) -> Result<Option<String>> {
        let mut sent = 0;
        while Some(sent) != limit {
            let next = match self.held.take() {
                None if matches!(self.tag, Tag::Whole(_)) => self.rows.try_next().await?,
                None => interrupt.attend(socket, self.rows.try_next()).await?,
                held => held,
            };
            let Some(batch) = next else {
                return Ok(Some(match &self.tag {
                    Tag::Select => format!("SELECT {sent}"),
                    Tag::Fetch { .. } => format!("FETCH {sent}"),
                    Tag::Whole(tag) => tag.clone(),
                }));
            };
            let count = limit.map_or(batch.num_rows(), |limit| batch.num_rows().min(limit - sent));
            for row in 0..count {
                socket.send_with(MESSAGE_TYPE_BYTE_DATA_ROW, |out| {
                    self.write_row(out, &batch, row, format_codes)
                })?;
                socket.flush_if_full().await?;
            }
            sent += count;
            self.held =
                (count < batch.num_rows()).then(|| batch.slice(count, batch.num_rows() - count));
        }
        Ok(None)
    }

    fn write_row(
        &self,
        out: &mut BytesMut,
        batch: &RecordBatch,
        row: usize,
        format_codes: &[i16],
    ) -> Result<(), Error> {
        out.put_u16(self.columns.len() as u16);
        for (place, (column, values)) in self.columns.iter().zip(batch.columns()).enumerate() {
            if values.is_null(row) {
                out.put_i32(-1);
                continue;
            }
            with_length(out, 0, |out| {
                match is_binary(format_codes, place) {
                    true => write_binary(out, values, row, column.sql_type),
                    false => write_text(out, values, row, column.sql_type, &self.style),
                }
                .map_err(|error| SqlState::INTERNAL_ERROR.error(error.to_string()))
            })?;
        }
        Ok(())
    }
}
