//! Exchanges of protocol messages that no driver lets a test spell out.

use bytes::BufMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::{run, start, value};

/// A message's length counts the four bytes that hold it.
const LENGTH_BYTES: usize = 4;

/// The protocol's code for values in text form.
const TEXT: i16 = 0;
/// The protocol's code for values in binary form.
pub(crate) const BINARY: i16 = 1;

/// A message of PostgreSQL's protocol, in either direction.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Message {
    pub(crate) kind: u8,
    pub(crate) body: Vec<u8>,
}

impl Message {
    pub(crate) fn new(kind: u8, body: impl Into<Vec<u8>>) -> Self {
        Self {
            kind,
            body: body.into(),
        }
    }

    /// Returns the SQLSTATE, if the message is an error.
    fn sqlstate(&self) -> Option<String> {
        if self.kind != b'E' {
            return None;
        }
        let mut fields = self.body.split(|&byte| byte == 0);
        let state = fields.find_map(|field| field.strip_prefix(b"C"))?;
        Some(String::from_utf8_lossy(state).into_owned())
    }
}

/// A session that sends whatever messages it is given.
pub(crate) struct Wire {
    pub(crate) stream: TcpStream,
}

impl Wire {
    /// Logs in as the superuser, who must have no password.
    pub(crate) async fn connect(port: u16) -> Self {
        let body = b"\0\x03\0\0user\0dbadmin\0database\0covey\0\0";
        let mut startup = Vec::new();
        put_body(&mut startup, body);
        let mut stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        stream.write_all(&startup).await.unwrap();
        let mut wire = Self { stream };
        wire.exchange(&[]).await;
        wire
    }

    pub(crate) async fn send(&mut self, messages: &[Message]) {
        let mut bytes = Vec::new();
        for message in messages {
            bytes.put_u8(message.kind);
            put_body(&mut bytes, &message.body);
        }
        self.stream.write_all(&bytes).await.unwrap();
    }

    async fn receive(&mut self) -> Message {
        let kind = self.stream.read_u8().await.unwrap();
        let length = self.stream.read_u32().await.unwrap() as usize;
        let mut body = vec![0; length - LENGTH_BYTES];
        self.stream.read_exact(&mut body).await.unwrap();
        Message { kind, body }
    }

    /// Sends messages, and returns the replies up to the one that says that the server is ready.
    pub(crate) async fn exchange(&mut self, messages: &[Message]) -> Vec<Message> {
        self.send(messages).await;
        let mut replies = Vec::new();
        loop {
            let reply = self.receive().await;
            let is_ready = reply.kind == b'Z';
            replies.push(reply);
            if is_ready {
                return replies;
            }
        }
    }

    /// Sends messages, and returns the letter of each reply's kind, with each error's SQLSTATE.
    pub(crate) async fn outline(&mut self, messages: &[Message]) -> String {
        let mut outline = String::new();
        for reply in self.exchange(messages).await {
            outline.push(char::from(reply.kind));
            if let Some(state) = reply.sqlstate() {
                outline += &format!("({state})");
            }
        }
        outline
    }
}

fn put_body(bytes: &mut Vec<u8>, body: &[u8]) {
    bytes.put_u32((LENGTH_BYTES + body.len()) as u32);
    bytes.put_slice(body);
}

fn put_formats(body: &mut Vec<u8>, formats: &[i16]) {
    body.put_i16(formats.len() as i16);
    for &format in formats {
        body.put_i16(format);
    }
}

fn put_values(body: &mut Vec<u8>, values: &[&[u8]]) {
    body.put_i16(values.len() as i16);
    for value in values {
        body.put_i32(value.len() as i32);
        body.put_slice(value);
    }
}

pub(crate) fn query(sql: &str) -> Message {
    Message::new(b'Q', format!("{sql}\0"))
}

pub(crate) fn parse(sql: &str) -> Message {
    Message::new(b'P', format!("\0{sql}\0\0\0"))
}

pub(crate) fn bind(formats: &[i16], values: &[&[u8]], result_formats: &[i16]) -> Message {
    // Neither the portal nor the statement has a name.
    let mut body = vec![0, 0];
    put_formats(&mut body, formats);
    put_values(&mut body, values);
    put_formats(&mut body, result_formats);
    Message::new(b'B', body)
}

pub(crate) fn execute() -> Message {
    Message::new(b'E', [0; 5])
}

pub(crate) fn sync() -> Message {
    Message::new(b'S', [])
}

fn data_row(values: &[&[u8]]) -> Message {
    let mut body = Vec::new();
    put_values(&mut body, values);
    Message::new(b'D', body)
}

/// Returns a pipeline that executes the unnamed statement once with each value.
fn execute_with_each(values: &[&[u8]]) -> Vec<Message> {
    let mut messages = Vec::new();
    for value in values {
        messages.push(bind(&[], &[value], &[]));
        messages.push(execute());
    }
    messages.push(sync());
    messages
}

#[tokio::test]
async fn a_pipeline_is_one_transaction_and_is_skipped_after_an_error() {
    let (cluster, client) = start(1, &[]).await;
    run(&client, "CREATE TABLE t (id int)").await;
    let mut wire = Wire::connect(cluster.port(0)).await;

    let mut failing = vec![parse("INSERT INTO t VALUES ($1)")];
    failing.extend(execute_with_each(&[b"1", b"x", b"3"]));
    assert_eq!(wire.outline(&failing).await, "12CE(22P02)Z");

    let succeeding = execute_with_each(&[b"4", b"5"]);
    assert_eq!(wire.outline(&succeeding).await, "2C2CZ");
    assert_eq!(value(&client, "SELECT sum(id) FROM t").await, "9");
}

#[tokio::test]
async fn a_malformed_message_is_an_error_and_the_connection_goes_on() {
    let (cluster, _) = start(1, &[]).await;
    let mut wire = Wire::connect(cluster.port(0)).await;
    let select = parse("SELECT $1::int, $2::int, $3::int");
    assert_eq!(wire.outline(&[select, sync()]).await, "1Z");

    let values: &[&[u8]] = &[b"1", b"2", b"3"];
    for (message, expected) in [
        (bind(&[TEXT, TEXT], values, &[]), "E(08P01)Z"),
        (bind(&[], values, &[TEXT, BINARY]), "E(08P01)Z"),
        (bind(&[], &[b"1"], &[]), "E(08P01)Z"),
        (bind(&[BINARY], values, &[]), "E(22P03)Z"),
        (Message::new(b'B', [0, 0, 0, 9]), "E(08P01)Z"),
        (Message::new(b'E', b"missing\0\0\0\0\0"), "E(34000)Z"),
    ] {
        assert_eq!(wire.outline(&[message, sync()]).await, expected);
    }
    let not_utf8 = Message::new(b'Q', b"SELECT '\xff'\0");
    assert_eq!(wire.outline(&[not_utf8]).await, "E(22021)Z");
    assert_eq!(wire.outline(&[query(" ; -- nothing")]).await, "IZ");
}

#[tokio::test]
async fn numerics_and_intervals_have_postgresqls_binary_forms() {
    let (cluster, _) = start(1, &[]).await;
    let mut wire = Wire::connect(cluster.port(0)).await;
    for (sql_type, text, binary) in [
        (
            "numeric",
            "-12345.670",
            &b"\0\x03\0\x01\x40\0\0\x03\0\x01\x09\x29\x1a\x2c"[..],
        ),
        ("numeric", "0.00001", b"\0\x01\xff\xfe\0\0\0\x05\x03\xe8"),
        ("numeric", "20000", b"\0\x01\0\x01\0\0\0\0\0\x02"),
        ("numeric", "0.0", b"\0\0\0\0\0\0\0\x01"),
        ("numeric", "NaN", b"\0\0\0\0\xc0\0\0\0"),
        ("numeric", "Infinity", b"\0\0\0\0\xd0\0\0\x20"),
        ("numeric", "-Infinity", b"\0\0\0\0\xf0\0\0\x20"),
        (
            "numeric",
            "100020003000400050006.000700080009001000110",
            b"\0\x0b\0\x05\0\0\0\x15\0\x01\0\x02\0\x03\0\x04\0\x05\0\x06\
              \0\x07\0\x08\0\x09\0\x0a\0\x0b",
        ),
        (
            "interval",
            "1 year 2 days 00:00:00.000003",
            b"\0\0\0\0\0\0\0\x03\0\0\0\x02\0\0\0\x0c",
        ),
    ] {
        // Each parameter comes back in the form that it was not sent in.
        let messages = [
            parse(&format!("SELECT $1::{sql_type}, $2::{sql_type}")),
            bind(&[TEXT, BINARY], &[text.as_bytes(), binary], &[BINARY, TEXT]),
            execute(),
            sync(),
        ];
        let replies = wire.exchange(&messages).await;
        assert_eq!(replies[2], data_row(&[binary, text.as_bytes()]), "{text}");
    }
}
