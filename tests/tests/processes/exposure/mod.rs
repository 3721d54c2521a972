//! Servers that strangers can reach: TLS, outside listeners, the nameserver's ACL, and limits.

mod limits;
mod listeners;
mod tls;

use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

/// Maps a port to a server, as a load balancer does, and keeps what the server sends.
pub struct PortMap {
    pub address: String,
    target: Arc<Mutex<String>>,
    heard: Arc<Mutex<Vec<u8>>>,
}

impl PortMap {
    pub async fn to(target: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let map = Self { address, target: Arc::new(target.into()), heard: Arc::default() };
        let (target, heard) = (map.target.clone(), map.heard.clone());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(pass_on(client, target.lock().unwrap().clone(), heard.clone()));
            }
        });
        map
    }

    pub fn has_heard(&self, text: &str) -> bool {
        self.heard.lock().unwrap().windows(text.len()).any(|bytes| bytes == text.as_bytes())
    }
}

async fn pass_on(mut client: TcpStream, target: String, heard: Arc<Mutex<Vec<u8>>>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(target).await?;
    client.set_zero_linger()?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) = (client.split(), server.split());
    let back = async {
        let mut chunk = Vec::with_capacity(1 << 16);
        while from_server.read_buf(&mut chunk).await? > 0 {
            to_client.write_all(&chunk).await?;
            heard.lock().unwrap().append(&mut chunk);
        }
        Ok(())
    };
    tokio::select! {
        ended = back => ended,
        ended = tokio::io::copy(&mut from_client, &mut to_server) => ended.map(drop),
    }
}
