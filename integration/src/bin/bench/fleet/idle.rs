//! What workers with nothing to do cost their store.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;
use winddown_integration::measure::{Bench, Cost, Table, cpu_time};

use super::servers::{BACKENDS, Backend, Fleet, Servers, per_second};

/// The request id that marks a ZooKeeper client's keep-alive, which its server answers on the spot.
const PING: [u8; 4] = (-2_i32).to_be_bytes();

#[derive(Default)]
struct Traffic {
    operations: AtomicUsize,
    pings: AtomicUsize,
}

pub(super) async fn load(bench: &Bench, servers: &Servers) {
    let (size, window) = bench.size((168, Duration::from_secs(40)), (2, Duration::from_millis(200)));
    let mut table = Table::new(format!("{size} idle workers: the CPU of all, and the memory of the largest"));
    for backend in BACKENDS {
        let (url, traffic) = (servers.new_store(backend).await, Arc::<Traffic>::default());
        let (url, counter) = behind_counter(&url, backend, traffic.clone()).await;
        let fleet = Fleet::start(&url, size).await;
        sleep(window / 4).await;

        let cpu = || fleet.workers.iter().map(|worker| cpu_time(worker.pid())).sum::<Option<Duration>>().unwrap();
        let take = || [&traffic.operations, &traffic.pings].map(|count| count.swap(0, Ordering::Relaxed));
        let (started, cpu_before, _) = (Instant::now(), cpu(), take());
        sleep(window).await;
        let ([operations, pings], wall) = (take(), started.elapsed());
        let cost = Cost { wall, cpu: Some(cpu() - cpu_before), peak_memory: fleet.peak_memory() };
        let note = format!("operations: {}; pings: {}", per_second(operations, wall), per_second(pings, wall));
        table.row(format!("{backend:?}"), cost, note);
        counter.abort();
    }
    table.print();
}

/// Gives a URL that leads to the same store through a proxy that counts requests.
async fn behind_counter(url: &str, backend: Backend, traffic: Arc<Traffic>) -> (String, tokio::task::JoinHandle<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut url = url::Url::parse(url).unwrap();
    let server = url.port().unwrap();
    url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    if matches!(backend, Backend::Postgres) {
        url.set_query(Some("sslmode=disable"));
    }
    let accept = async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, server, backend, traffic.clone()));
        }
    };
    (url.into(), tokio::spawn(accept))
}

async fn relay(mut client: TcpStream, server: u16, backend: Backend, traffic: Arc<Traffic>) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", server)).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((mut requests, mut to_client), (mut replies, mut to_server)) = (client.split(), server.split());
    let count = async {
        // A Postgres message begins with its kind, but for the first, and its length counts itself.
        let (mut kind_bytes, counted_bytes) = (0, if matches!(backend, Backend::Postgres) { 4 } else { 0 });
        loop {
            let mut message = vec![0; kind_bytes + 4];
            requests.read_exact(&mut message).await?;
            let length = u32::from_be_bytes(*message.last_chunk().unwrap()) - counted_bytes;
            (&mut requests).take(length.into()).read_to_end(&mut message).await?;
            let counter = match backend {
                Backend::Postgres => matches!(message[0], b'E' | b'Q').then_some(&traffic.operations),
                Backend::ZooKeeper if message[4..].starts_with(&PING) => Some(&traffic.pings),
                Backend::ZooKeeper => Some(&traffic.operations),
            };
            if let Some(counter) = counter {
                counter.fetch_add(1, Ordering::Relaxed);
            }
            kind_bytes = usize::from(matches!(backend, Backend::Postgres));
            to_server.write_all(&message).await?;
        }
    };
    tokio::select! {
        ended = count => ended,
        ended = tokio::io::copy(&mut replies, &mut to_client) => ended.map(drop),
    }
}
