//! Exchanges that no driver lets a test spell out.

use bytes::BufMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::{run, start, value};

pub(crate) type Message = (u8, Vec<u8>);

pub(crate) struct Wire(pub(crate) TcpStream);

impl Wire {
    pub(crate) async fn connect(port: u16) -> Self {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        let body = b"\0\x03\0\0user\0dbadmin\0database\0covey\0\0";
        stream
            .write_all(&[&(body.len() as u32 + 4).to_be_bytes(), &body[..]].concat())
            .await
            .unwrap();
        let mut wire = Self(stream);
        wire.exchange(&[]).await;
        wire
    }

    pub(crate) async fn send(&mut self, messages: &[Message]) {
        let frame = |(kind, body): &Message| {
            [&[*kind][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
        };
        self.0
            .write_all(&messages.iter().flat_map(frame).collect::<Vec<_>>())
            .await
            .unwrap();
    }

    /// The replies, up to the one that says that the server is ready.
    pub(crate) async fn exchange(&mut self, messages: &[Message]) -> Vec<Message> {
        self.send(messages).await;
        let mut replies: Vec<Message> = Vec::new();
        while replies.last().is_none_or(|(kind, _)| *kind != b'Z') {
            let (kind, mut body) = (
                self.0.read_u8().await.unwrap(),
                vec![0; self.0.read_u32().await.unwrap() as usize - 4],
            );
            self.0.read_exact(&mut body).await.unwrap();
            replies.push((kind, body));
        }
        replies
    }

    /// The replies' types, with each error's SQLSTATE.
    pub(crate) async fn outline(&mut self, messages: &[Message]) -> String {
        let show = |(kind, body): Message| match body
            .split(|&byte| byte == 0)
            .find(|field| kind == b'E' && field.starts_with(b"C"))
        {
            Some(state) => format!("E({})", String::from_utf8_lossy(&state[1..])),
            None => char::from(kind).to_string(),
        };
        self.exchange(messages)
            .await
            .into_iter()
            .map(show)
            .collect()
    }
}

pub(crate) fn parse(sql: &str) -> Message {
    (b'P', format!("\0{sql}\0\0\0").into())
}

pub(crate) fn bind(formats: &[i16], values: &[&[u8]], result_formats: &[i16]) -> Message {
    let mut body = vec![0, 0];
    let codes = |body: &mut Vec<u8>, codes: &[i16]| {
        [codes.len() as i16]
            .iter()
            .chain(codes)
            .for_each(|&code| body.put_i16(code))
    };
    codes(&mut body, formats);
    body.put_i16(values.len() as i16);
    for value in values {
        body.put_i32(value.len() as i32);
        body.put_slice(value);
    }
    codes(&mut body, result_formats);
    (b'B', body)
}

pub(crate) fn execute() -> Message {
    (b'E', vec![0; 5])
}

pub(crate) fn sync() -> Message {
    (b'S', Vec::new())
}

#[tokio::test]
async fn a_pipeline_is_one_transaction_and_is_skipped_after_an_error() {
    let (cluster, client) = start(1, &[]).await;
    run(&client, "CREATE TABLE t (id int)").await;
    let mut wire = Wire::connect(cluster.port(0)).await;
    let insert = |value: &[u8]| [bind(&[], &[value], &[]), execute()];
    let pipeline = [
        &[parse("INSERT INTO t VALUES ($1)")][..],
        &insert(b"1"),
        &insert(b"x"),
        &insert(b"3"),
        &[sync()],
    ]
    .concat();
    assert_eq!(wire.outline(&pipeline).await, "12CE(22P02)Z");
    assert_eq!(
        wire.outline(&[&insert(b"4")[..], &insert(b"5"), &[sync()]].concat())
            .await,
        "2C2CZ"
    );
    assert_eq!(value(&client, "SELECT sum(id) FROM t").await, "9");
}

#[tokio::test]
async fn a_malformed_message_is_an_error_and_the_connection_goes_on() {
    let (cluster, _) = start(1, &[]).await;
    let mut wire = Wire::connect(cluster.port(0)).await;
    assert_eq!(
        wire.outline(&[parse("SELECT $1::int, $2::int, $3::int"), sync()])
            .await,
        "1Z"
    );
    for (message, expected) in [
        (bind(&[0, 0], &[b"1", b"2", b"3"], &[]), "E(08P01)Z"),
        (bind(&[], &[b"1", b"2", b"3"], &[0, 1]), "E(08P01)Z"),
        (bind(&[], &[b"1"], &[]), "E(08P01)Z"),
        (bind(&[1], &[b"1", b"2", b"3"], &[]), "E(22P03)Z"),
        ((b'B', vec![0, 0, 0, 9]), "E(08P01)Z"),
        ((b'E', b"missing\0\0\0\0\0".into()), "E(34000)Z"),
    ] {
        assert_eq!(wire.outline(&[message, sync()]).await, expected);
    }
    assert_eq!(
        wire.outline(&[(b'Q', b"SELECT '\xff'\0".into())]).await,
        "E(22021)Z"
    );
    assert_eq!(
        wire.outline(&[(b'Q', b" ; -- nothing\0".into())]).await,
        "IZ"
    );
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
        (
            "interval",
            "1 year 2 days 00:00:00.000003",
            b"\0\0\0\0\0\0\0\x03\0\0\0\x02\0\0\0\x0c",
        ),
    ] {
        let select = parse(&format!("SELECT $1::{sql_type}, $2::{sql_type}"));
        let replies = wire
            .exchange(&[
                select,
                bind(&[0, 1], &[text.as_bytes(), binary], &[1, 0]),
                execute(),
                sync(),
            ])
            .await;
        let field = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
        assert_eq!(
            replies[2],
            (
                b'D',
                [vec![0, 2], field(binary), field(text.as_bytes())].concat()
            ),
            "{text}"
        );
    }
}
