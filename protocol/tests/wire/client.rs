use std::time::Duration;

use futures::{SinkExt, StreamExt};
use gantry_protocol::{Client, ClientError, Codec, Command, MAX_FRAME_LEN};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::codec::Framed;

const PATIENCE: Duration = Duration::from_secs(20);

async fn connected() -> (Client, Framed<TcpStream, Codec>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = Client::connect(listener.local_addr().unwrap(), PATIENCE).await.unwrap();
    (client, Framed::new(listener.accept().await.unwrap().0, Codec))
}

#[tokio::test]
async fn answers_find_their_calls_in_any_order_even_just_before_a_close() {
    let (client, mut server) = connected().await;
    let serve = async move {
        let requests = [server.next().await.unwrap().unwrap(), server.next().await.unwrap().unwrap()];
        for request in requests.into_iter().rev() {
            server.send(Command::response(request.code).with_opaque(request.opaque)).await.unwrap();
        }
    };
    let (first, second, ()) =
        tokio::join!(client.call(Command::request(1), PATIENCE), client.call_ok(Command::request(2), PATIENCE), serve);
    assert_eq!(first.unwrap().code, 1);
    assert!(matches!(second, Err(ClientError::Refused { code: 2, .. })));
}

#[tokio::test]
async fn a_close_fails_the_open_call_and_every_later_one() {
    let (client, mut server) = connected().await;
    let (open, _) = tokio::join!(client.call(Command::request(1), PATIENCE), async move { server.next().await });
    assert!(matches!(open, Err(ClientError::Closed(_))));
    assert!(matches!(client.call(Command::request(1), PATIENCE).await, Err(ClientError::Closed(_))));
}

#[tokio::test]
async fn a_call_that_fails_leaves_the_connection_usable() {
    let (client, mut server) = connected().await;
    let unanswered = client.call(Command::request(1), Duration::from_millis(10)).await;
    assert!(matches!(unanswered, Err(ClientError::Timeout(_))));
    let too_long = client.call(Command::request(2).with_body(vec![0; MAX_FRAME_LEN]), PATIENCE).await;
    assert!(matches!(too_long, Err(ClientError::Frame(_))));

    let late = server.next().await.unwrap().unwrap();
    server.send(Command::success().with_opaque(late.opaque)).await.unwrap();
    server.send(Command::request(40)).await.unwrap();
    assert_eq!(client.next_request().await.unwrap().code, 40);
    client.send_oneway(Command::request(3)).await.unwrap();
    assert!(server.next().await.unwrap().unwrap().is_oneway());
    drop(client);
    assert!(server.next().await.is_none());
}
