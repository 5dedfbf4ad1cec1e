//! Servers under a load that forkline does not trace, on loopback.

use std::fs;
use std::net::{Ipv4Addr, TcpListener, TcpStream};

use nix::sys::signal::Signal;

use crate::measure::{Score, Series, Totals, interleave};
use crate::support::{Lab, wait_until};

const ROUNDS: usize = 9;
const SECONDS: u32 = 5;

struct Server {
    lab: Lab,
    command: String,
    /// It succeeds once the server answers.
    is_ready: Box<dyn Fn(&Lab) -> bool>,
    load: String,
    /// What the load prints before its requests a second.
    rate_label: &'static str,
}

impl Server {
    fn requests_a_second(&self, tool: &str) -> f64 {
        let server = self.lab.start(&format!("exec {tool} {}", self.command));
        wait_until("the server answers", || (self.is_ready)(&self.lab));
        let report = self.lab.sh(&self.load).ok().stdout;
        server.signal(Signal::SIGTERM);
        server.finish().ok();
        report.split_once(self.rate_label).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    }

    /// The rates, untraced and traced.
    fn compare(&self) -> [Series; 2] {
        let traced = || {
            let rate = self.requests_a_second("forkline profile -fo run");
            assert_eq!(Totals::of(&self.lab).lost, 0);
            rate
        };
        interleave(ROUNDS, [&|| self.requests_a_second(""), &traced])
    }
}

fn programs() -> String {
    std::env::var("FORKLINE_BENCH_SERVERS").unwrap()
}

fn free_port() -> u16 {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port()
}

pub fn nginx(score: &mut Score) {
    let (lab, programs, port) = (Lab::new().unprivileged(), programs(), free_port());
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path tmp;"));
    let configuration = format!(
        "daemon off; pid nginx.pid; events {{}}
         http {{ access_log off; {} server {{ listen 127.0.0.1:{port}; root .; }} }}",
        temporary.concat()
    );
    fs::write(lab.path("nginx.conf"), configuration).unwrap();
    fs::write(lab.path("index.html"), [b'x'; 1024]).unwrap();
    let server = Server {
        lab,
        command: format!("{programs}/sbin/nginx -p . -e stderr -c nginx.conf"),
        is_ready: Box::new(move |_| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()),
        load: format!("{programs}/bin/wrk -t 1 -c 32 -d {SECONDS} http://127.0.0.1:{port}/index.html"),
        rate_label: "Requests/sec:",
    };
    let [untraced, traced] = server.compare();
    println!("nginx with one worker, under wrk: untraced {untraced:.0} requests a second, forkline {traced:.0}");
    score.at_most("times untraced, for each request", untraced.over(&traced), 1.05);
}

pub fn pgbench(score: &mut Score) {
    let (lab, programs, port) = (Lab::new().unprivileged(), programs(), free_port());
    let (address, settings) = (format!("-h 127.0.0.1 -p {port}"), "-k '' -c fsync=off");
    lab.sh(&format!(
        "set -e; PATH={programs}/bin:$PATH; initdb -A trust -U bench data
         pg_ctl -D data -l log -o \"{address} {settings}\" start
         pgbench {address} -U bench -i -s 2 postgres; pg_ctl -D data stop"
    ))
    .ok();
    let probe = format!("{programs}/bin/pg_isready {address} -U bench -d postgres");
    let server = Server {
        lab,
        command: format!("{programs}/bin/postgres -D data {address} {settings}"),
        is_ready: Box::new(move |lab| lab.sh(&probe).status.success()),
        load: format!("{programs}/bin/pgbench {address} -U bench -c 4 -T {SECONDS} postgres"),
        rate_label: "tps =",
    };
    let [untraced, traced] = server.compare();
    println!("PostgreSQL under pgbench: untraced {untraced:.0} transactions a second, forkline {traced:.0}");
    score.at_most("times untraced, for each transaction", untraced.over(&traced), 1.05);
}
