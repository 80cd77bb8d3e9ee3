//! The `COPY` sub-protocol.

use bytes::Bytes;
use covey_engine::session::{CopyIn, CopyOut, Interrupt};
use covey_sql::error::{Error, SqlState};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::copy::{
    CopyDone, CopyInResponse, CopyOutResponse, MESSAGE_TYPE_BYTE_COPY_DATA,
};

use super::connection::Connection;
use super::socket::{Failure, Result, Socket, protocol_violation};

impl Connection {
    /// Gives the count of rows.
    pub(super) async fn copy_in(&mut self, copy: CopyIn, interrupt: &Interrupt) -> Result<u64> {
        let (is_binary, column_count) = (copy.is_binary(), copy.column_count());
        self.socket.send(CopyInResponse::new(
            is_binary.into(),
            column_count as i16,
            vec![is_binary.into(); column_count],
        ));
        self.socket.flush().await?;
        let mut broken = None;
        let data: BoxStream<Result<Bytes, Error>> = futures::stream::try_unfold(
            (&mut self.socket, &mut broken),
            |(socket, broken)| async move {
                match next_data(socket).await {
                    Ok(bytes) => Ok(bytes.map(|bytes| (bytes, (socket, broken)))),
                    Err(Failure::Statement(error)) => Err(error),
                    Err(failure) => {
                        *broken = Some(failure);
                        Err(SqlState::CONNECTION_FAILURE.error("the client has gone"))
                    }
                }
            },
        )
        .boxed();
        let outcome = interrupt.guard(self.session.copy_in(copy, data)).await;
        broken.map_or(outcome.map_err(Failure::from), Err)
    }

    /// Gives the count of rows.
    pub(super) async fn copy_out(&mut self, copy: CopyOut, interrupt: &Interrupt) -> Result<u64> {
        let (
            CopyOut {
                is_binary,
                column_count,
                mut preamble,
                mut chunks,
            },
            socket,
        ) = (copy, &mut self.socket);
        socket.send(CopyOutResponse::new(
            is_binary.into(),
            column_count as i16,
            vec![is_binary.into(); column_count],
        ));
        let mut row_count = 0;
        while let Some(chunk) = interrupt.attend(socket, chunks.try_next()).await? {
            for (start, end) in [0].iter().chain(&chunk.ends).zip(&chunk.ends) {
                socket.send_with(MESSAGE_TYPE_BYTE_COPY_DATA, |out| {
                    out.extend_from_slice(&std::mem::take(&mut preamble));
                    out.extend_from_slice(&chunk.bytes[*start..*end]);
                    Ok(())
                })?;
            }
            socket.flush_if_full().await?;
            row_count += chunk.row_count;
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
