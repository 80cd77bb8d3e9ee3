//! The `COPY` sub-protocol.

use bytes::Bytes;
use covey_engine::session::{CopyIn, CopyOut, Interrupt};
use covey_sql::error::{Error, SqlState};
use futures::{StreamExt, TryStreamExt};
use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::copy::{
    CopyDone, CopyInResponse, CopyOutResponse, MESSAGE_TYPE_BYTE_COPY_DATA,
};

use super::connection::Connection;
use super::socket::{Failure, Received, Result, Socket, protocol_violation};

impl Connection {
    /// Loads the data that the client sends, and gives the count of rows.
    pub(super) async fn copy_in(&mut self, copy: CopyIn, interrupt: &Interrupt) -> Result<u64> {
        let is_binary = copy.is_binary();
        let column_count = copy.column_count();
        self.socket.send(CopyInResponse::new(
            is_binary.into(),
            column_count as i16,
            vec![is_binary.into(); column_count],
        ));
        self.socket.flush().await?;

        let mut connection_failure = None;
        let reader = DataReader {
            socket: &mut self.socket,
            connection_failure: &mut connection_failure,
        };
        let data = futures::stream::try_unfold(reader, DataReader::next).boxed();
        let outcome = interrupt.guard(self.session.copy_in(copy, data)).await;
        match connection_failure {
            Some(failure) => Err(failure),
            None => Ok(outcome?),
        }
    }

    /// Sends the data to the client, a line to a message, and gives the count of rows.
    pub(super) async fn copy_out(&mut self, copy: CopyOut, interrupt: &Interrupt) -> Result<u64> {
        let CopyOut {
            is_binary,
            column_count,
            mut preamble,
            mut chunks,
        } = copy;
        let socket = &mut self.socket;
        socket.send(CopyOutResponse::new(
            is_binary.into(),
            column_count as i16,
            vec![is_binary.into(); column_count],
        ));
        let mut row_count = 0;
        while let Some(chunk) = interrupt.attend(socket, chunks.try_next()).await? {
            for line in chunk.lines() {
                socket.send_with(MESSAGE_TYPE_BYTE_COPY_DATA, |out| {
                    out.extend_from_slice(&preamble);
                    out.extend_from_slice(line);
                    Ok(())
                })?;
                preamble.clear();
            }
            socket.flush_if_full().await?;
            row_count += chunk.row_count;
        }
        socket.send(CopyDone::new());
        Ok(row_count)
    }
}

/// The state of the stream of data that a load reads from the client.
struct DataReader<'a> {
    socket: &'a mut Socket,
    /// The load knows only of a statement's errors, so one that ends the connection is left here.
    connection_failure: &'a mut Option<Failure>,
}

impl DataReader<'_> {
    async fn next(self) -> Result<Option<(Bytes, Self)>, Error> {
        match receive_data(self.socket).await {
            Ok(Some(bytes)) => Ok(Some((bytes, self))),
            Ok(None) => Ok(None),
            Err(Failure::Statement(error)) => Err(error),
            Err(failure) => {
                *self.connection_failure = Some(failure);
                Err(SqlState::CONNECTION_FAILURE.error("the client has gone"))
            }
        }
    }
}

/// Gives the client's next bytes, or `None` at the end of them.
async fn receive_data(socket: &mut Socket) -> Result<Option<Bytes>> {
    loop {
        let Received { kind, message } = socket.receive().await?;
        match message? {
            Frontend::CopyData(data) => return Ok(Some(data.data)),
            Frontend::CopyDone(_) => return Ok(None),
            Frontend::Flush(_) | Frontend::Sync(_) => {}
            Frontend::CopyFail(fail) => {
                let message = format!("COPY from stdin failed: {}", fail.message);
                return Err(SqlState::QUERY_CANCELED.error(message).into());
            }
            _ => {
                let message = format!("unexpected message type {kind:#04x} during COPY from stdin");
                return Err(Failure::Fatal(protocol_violation(message)));
            }
        }
    }
}
