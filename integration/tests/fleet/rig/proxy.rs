//! A TCP proxy on loopback that can go silent, hang up, or lose a reply.

use std::io;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

pub(crate) struct Proxy {
    addresses: Vec<String>,
    faults: Arc<Faults>,
    _listeners: JoinSet<()>,
}

#[derive(Default)]
struct Faults {
    is_cut: watch::Sender<bool>,
    hang_ups: watch::Sender<()>,
    /// The text of the next request whose reply is to be lost.
    doomed_request: Mutex<Option<&'static str>>,
    lost_replies: watch::Sender<usize>,
}

impl Proxy {
    pub(crate) async fn start(servers: Vec<String>) -> Self {
        let (mut addresses, faults, mut listeners) = (Vec::new(), Arc::<Faults>::default(), JoinSet::new());
        for server in servers {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            addresses.push(listener.local_addr().unwrap().to_string());
            let faults = faults.clone();
            listeners.spawn(async move {
                let mut relays = JoinSet::new();
                while let Ok((client, _)) = listener.accept().await {
                    relays.spawn(relay(client, server.clone(), faults.clone()));
                }
            });
        }
        Self { addresses, faults, _listeners: listeners }
    }

    pub(crate) fn addresses(&self) -> &[String] {
        &self.addresses
    }

    /// Holds back every byte, as a network does that drops packets. They arrive after [`Self::heal`].
    pub(crate) fn cut(&self) {
        self.faults.is_cut.send_replace(true);
    }

    pub(crate) fn heal(&self) {
        self.faults.is_cut.send_replace(false);
    }

    /// Closes every connection.
    pub(crate) fn hang_up(&self) {
        self.faults.hang_ups.send_replace(());
    }

    /// Passes on the next request that holds `text`, and hangs up when a reply comes.
    pub(crate) fn lose_reply_to(&self, text: &'static str) {
        *self.faults.doomed_request.lock().unwrap() = Some(text);
    }

    pub(crate) fn lost_replies(&self) -> usize {
        *self.faults.lost_replies.borrow()
    }
}

async fn relay(mut client: TcpStream, server: String, faults: Arc<Faults>) -> io::Result<()> {
    let (mut hang_ups, mut is_cut) = (faults.hang_ups.subscribe(), faults.is_cut.subscribe());
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let (mut request, mut reply, mut loses_reply) = (vec![0; 1 << 16], vec![0; 1 << 16], false);
    loop {
        let (bytes, receiver) = tokio::select! {
            length = client.read(&mut request) => {
                let bytes = &request[..length?];
                let is_in = |text: &mut &str| bytes.windows(text.len()).any(|window| window == text.as_bytes());
                loses_reply |= faults.doomed_request.lock().unwrap().take_if(is_in).is_some();
                (bytes, &mut server)
            }
            length = server.read(&mut reply) => {
                if loses_reply {
                    faults.lost_replies.send_modify(|count| *count += 1);
                    return Ok(());
                }
                (&reply[..length?], &mut client)
            }
            _ = hang_ups.changed() => return Ok(()),
        };
        is_cut.wait_for(|is_cut| !is_cut).await.map(drop).unwrap();
        if bytes.is_empty() {
            return Ok(());
        }
        receiver.write_all(bytes).await?;
    }
}
