//! A port on which rook itself answers the agent.

use crate::sys::mutex::lock;
use std::io;
use std::net::SocketAddr;
use std::sync::Mutex;

use axum::Router;
use axum::serve::ListenerExt;
use tokio::net::TcpSocket;
use tokio_util::task::AbortOnDropHandle;

/// Thousands of conversations may connect at once.
const BACKLOG: u32 = 4096;

/// It serves until it is dropped.
pub(crate) struct Listener {
    pub(crate) address: SocketAddr,
    serving: Mutex<Option<AbortOnDropHandle<io::Result<()>>>>,
}

impl Listener {
    /// Its address for a process on this machine.
    pub(crate) fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
        }
        format!("http://{address}")
    }

    pub(crate) fn start(address: SocketAddr, routes: Router) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let listener = socket.listen(BACKLOG)?;
        let address = listener.local_addr()?;
        let serving = axum::serve(listener.tap_io(|stream| _ = stream.set_nodelay(true)), routes);
        Ok(Self { address, serving: Some(AbortOnDropHandle::new(tokio::spawn(serving.into_future()))).into() })
    }

    /// Frees the port, which the next profile of the run may want.
    pub(crate) async fn close(&self) {
        let Some(serving) = lock(&self.serving).take() else { return };
        serving.abort();
        _ = serving.await;
    }
}
