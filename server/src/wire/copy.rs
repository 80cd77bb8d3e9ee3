//! The `COPY` sub-protocol.

use bytes::Bytes;
use covey_planner::session::{CopyEncoder, CopyIn, RowStream};
use covey_planner::{Error, SqlState};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::copy::{CopyDone, CopyInResponse, CopyOutResponse, MESSAGE_TYPE_BYTE_COPY_DATA};

use super::cancel::Interrupt;
use super::connection::{Connection, attend};
use super::socket::{Failure, Result, Socket, protocol_violation};

impl Connection {
    /// Gives the count of rows.
    pub(super) async fn copy_in(&mut self, copy: CopyIn, interrupt: &Interrupt) -> Result<u64> {
        self.socket.send(CopyInResponse::new(0, copy.column_count() as i16, vec![0; copy.column_count()]));
        self.socket.flush().await?;
        let mut broken = None;
        let data: BoxStream<Result<Bytes, Error>> =
            futures::stream::try_unfold((&mut self.socket, &mut broken), |(socket, broken)| async move {
                match next_data(socket).await {
                    Ok(bytes) => Ok(bytes.map(|bytes| (bytes, (socket, broken)))),
                    Err(Failure::Statement(error)) => Err(error),
                    Err(failure) => {
                        *broken = Some(failure);
                        Err(SqlState::CONNECTION_FAILURE.error("the client has gone"))
                    }
                }
            })
            .boxed();
        let outcome = interrupt.guard(self.session.copy_in(copy, data)).await;
        broken.map_or(outcome.map_err(Failure::from), Err)
    }

    /// Gives the count of rows.
    pub(super) async fn copy_out(
        &mut self,
        encoder: CopyEncoder,
        mut rows: RowStream,
        interrupt: &Interrupt,
    ) -> Result<usize> {
        let socket = &mut self.socket;
        socket.send(CopyOutResponse::new(0, encoder.column_count() as i16, vec![0; encoder.column_count()]));
        if encoder.has_header() {
            socket.send_with(MESSAGE_TYPE_BYTE_COPY_DATA, |out| {
                encoder.write_header(out);
                Ok(())
            })?;
        }
        let mut row_count = 0;
        while let Some(batch) = attend(socket, interrupt, rows.try_next()).await? {
            for row in 0..batch.num_rows() {
                socket.send_with(MESSAGE_TYPE_BYTE_COPY_DATA, |out| encoder.write_row(out, &batch, row))?;
                socket.flush_if_full().await?;
            }
            row_count += batch.num_rows();
        }
        socket.send(CopyDone::new());
        Ok(row_count)
    }
}

/// `None` at the end of the data.
async fn next_data(socket: &mut Socket) -> Result<Option<Bytes>> {
    loop {
        let (kind, message) = socket.receive().await?;
        let error: Error = match message? {
            Frontend::CopyData(data) => return Ok(Some(data.data)),
            Frontend::CopyDone(_) => return Ok(None),
            Frontend::Flush(_) | Frontend::Sync(_) => continue,
            Frontend::CopyFail(fail) => {
                SqlState::QUERY_CANCELED.error(format!("COPY from stdin failed: {}", fail.message))
            }
            _ => {
                return Err(Failure::Fatal(protocol_violation(format!(
                    "unexpected message type {kind:#04x} during COPY from stdin"
                ))));
            }
        };
        return Err(error.into());
    }
}
