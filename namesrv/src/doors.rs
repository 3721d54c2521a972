//! The ports for clients and brokers, and who is let in.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::select_all;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::state::State;
use crate::{NamesrvConfig, StartError, connection};

const ACCEPT_RETRY: Duration = Duration::from_millis(200);
/// Over the limit, this many more may show that they are brokers: clients must not crowd out the routes.
const MAX_SURPLUS: usize = 256;
const SURPLUS_PATIENCE: Duration = Duration::from_secs(1);

/// Each port with the name of its listener. The main port has none.
pub struct Doors(Vec<(TcpListener, Option<Arc<str>>)>);

impl Doors {
    /// Also returns the address of the main port.
    pub async fn open(config: &NamesrvConfig) -> Result<(Self, SocketAddr), StartError> {
        let bind = async |key, port| {
            let address = SocketAddr::new(config.bind_address, port);
            let bound = TcpListener::bind(address).await.and_then(|port| Ok((port.local_addr()?, port)));
            bound.map_err(|error| StartError::Listen { key, address, error })
        };
        let (address, main) = bind("listenPort", config.listen_port).await?;
        let mut ports = vec![(main, None)];
        for listener in &config.listeners {
            ports.push((bind("listeners", listener.port).await?.1, Some(listener.name.as_str().into())));
        }
        Ok((Self(ports), address))
    }

    pub async fn accept(self, state: &Arc<State>, connections: &mut JoinSet<()>) -> Infallible {
        loop {
            let (accepted, index, _) = tokio::select! {
                biased;
                Some(_) = connections.join_next() => continue,
                accepted = select_all(self.0.iter().map(|(port, _)| Box::pin(port.accept()))) => accepted,
            };
            match accepted {
                Ok(_) if connections.len() >= state.max_connections + MAX_SURPLUS => note_full(state),
                Ok((socket, peer)) => {
                    let (state, listener) = (state.clone(), self.0[index].1.clone());
                    let is_surplus = connections.len() >= state.max_connections;
                    connections.spawn(async move {
                        if let Err(error) = admit(&state, socket, listener.as_deref(), is_surplus).await {
                            state.complaints.connection_failed(peer, &error);
                        }
                    });
                }
                Err(error) => {
                    state.complaints.warn(format_args!("cannot accept a connection: {error}"));
                    tokio::time::sleep(ACCEPT_RETRY).await;
                }
            }
        }
    }
}

async fn admit(state: &State, socket: TcpStream, listener: Option<&str>, is_surplus: bool) -> io::Result<()> {
    let patience = if is_surplus { SURPLUS_PATIENCE } else { state.config.max_idle_time };
    let stream = timeout(patience, state.transport.accept(socket)).await??;
    if is_surplus && !stream.is_member() {
        // A close sends the client to the next nameserver, and an error would not.
        note_full(state);
    } else {
        connection::serve(state, stream, listener).await;
    }
    Ok(())
}

fn note_full(state: &State) {
    state.metrics.connection_was_surplus();
    let limit = state.max_connections;
    state.complaints.warn(format_args!("this nameserver has {limit} connections and takes no more (maxConnections)"));
}
