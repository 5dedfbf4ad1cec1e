//! A real server under load. `FORKLINE_TEST_ROUNDS` sets how many times it is attached to.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::support::{Lab, may_attach, skip_unless, status_of, wait_until};

const WORKERS: usize = 4;

/// Returns the pid of the worker that answered.
fn request(address: &str) -> u64 {
    let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut response).unwrap();
    assert!(response.starts_with("HTTP/1.0 200"), "{response}");
    response.rsplit('\n').next().unwrap().parse().unwrap()
}

/// Also ends the load if the test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn gunicorn_fails_no_request_and_every_recording_has_every_worker() {
    skip_unless!(may_attach(), "Yama forbids attaching");
    let rounds = std::env::var("FORKLINE_TEST_ROUNDS").map_or(10, |rounds| rounds.parse().unwrap());
    let lab = Lab::new().with("served.py");
    let server = lab.start(&format!("HOME=$PWD XDG_RUNTIME_DIR=$PWD exec gunicorn -w {WORKERS} -b 127.0.0.1:0 served"));
    let address = server.says("Listening at").split("http://").nth(1).unwrap().split(' ').next().unwrap().to_owned();
    let (mut workers, is_over) = (BTreeSet::new(), AtomicBool::new(false));
    wait_until("every worker has answered", || workers.insert(request(&address)) && workers.len() == WORKERS);
    let worker = workers.first().unwrap().to_string();
    let footprint = || {
        let maps = std::fs::read_to_string(format!("/proc/{worker}/maps")).unwrap();
        (maps.matches("forkline").count(), status_of(&worker, "Threads"))
    };
    let mut footprints = Vec::new();
    std::thread::scope(|scope| {
        let load = || std::iter::repeat_with(|| request(&address)).take_while(|_| !is_over.load(Relaxed)).count();
        let (clients, stop) = ([scope.spawn(load), scope.spawn(load)], Stop(&is_over));
        for _ in 0..rounds {
            let recorded = lab.attach(&format!("--osrt-threshold 0 {}", server.pid()), || {
                let mut unheard = workers.clone();
                wait_until("every worker has answered", || unheard.remove(&request(&address)) && unheard.is_empty());
            });
            let busy = recorded.rows("SELECT DISTINCT globalTid >> 24 & 0xffffff FROM OSRT_API");
            assert!(workers.iter().all(|pid| busy.contains(&pid.to_string())), "{:#?}", recorded.processes);
            assert_eq!(recorded.processes.len(), 1 + WORKERS);
            footprints.push(footprint());
        }
        drop(stop);
        println!("{} requests in {rounds} rounds", clients.map(|client| client.join().unwrap()).iter().sum::<usize>());
    });
    assert_eq!(footprints[2], footprints[rounds - 1], "each round leaves something behind");
}
