//! The demo's API: rows that exist until they are deleted, and a lock that overlapping deletes fight over.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

/// How long a delete holds the contended row.
const TRANSACTION: Duration = Duration::from_millis(25);

#[derive(Default)]
pub(super) struct Records {
    pub(super) rows: BTreeSet<String>,
    pub(super) deletes: usize,
    pub(super) conflicts: usize,
}

pub(super) struct Api {
    pub(super) url: String,
    records: Mutex<Records>,
    contended_row: Mutex<()>,
}

impl Api {
    /// Serves these rows on loopback until the process ends.
    pub(super) fn start(rows: BTreeSet<String>) -> io::Result<Arc<Self>> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let url = format!("http://{}", listener.local_addr()?);
        let records = Mutex::new(Records { rows, ..Records::default() });
        let api = Arc::new(Self { url, records, contended_row: Mutex::default() });
        let server = api.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = server.clone();
                thread::spawn(move || server.answer(&stream));
            }
        });
        Ok(api)
    }

    pub(super) fn records(&self) -> MutexGuard<'_, Records> {
        self.records.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn answer(&self, mut stream: &TcpStream) -> io::Result<()> {
        let head = BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let head = head.collect::<Vec<_>>().join(" ");
        let status = match head.split(' ').collect::<Vec<_>>()[..] {
            ["DELETE", path, ..] => self.delete(path),
            ["GET", path, ..] if self.records().rows.contains(path) => "200 OK",
            _ => "404 Not Found",
        };
        stream.write_all(format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").as_bytes())
    }

    fn delete(&self, path: &str) -> &'static str {
        self.records().deletes += 1;
        let Ok(_held) = self.contended_row.try_lock() else {
            self.records().conflicts += 1;
            return "409 Conflict";
        };
        thread::sleep(TRANSACTION);
        if self.records().rows.remove(path) { "204 No Content" } else { "404 Not Found" }
    }
}
