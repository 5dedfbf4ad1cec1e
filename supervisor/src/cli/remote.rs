//! The options that run `profile`, `attach` or `dump` on another machine.

use clap::Args;

use crate::remote::Host;

#[derive(Args)]
pub struct Remote {
    /// Do it on another machine, through your own ssh; nothing needs installing there, and the results come here
    #[arg(long, value_name = "[USER@]HOST")]
    remote: Option<Host>,
    /// Give up on that machine when it has not answered for this long
    #[arg(long, value_name = "SECONDS", default_value = "120", requires = "remote")]
    #[arg(value_parser = clap::value_parser!(u32).range(2..))]
    pub remote_timeout: u32,
    /// The agent adds this to the command line that it was sent. It is the socket that takes the recording.
    #[arg(long, hide = true, value_parser = clap::value_parser!(i32).range(3..))]
    pub agent_socket: Option<i32>,
    /// The width of the terminal on the machine that sent the command line.
    #[arg(long, hide = true)]
    pub client_columns: Option<usize>,
}

impl Remote {
    /// `None` if the work is to be done here, as it is once the command line has reached that host.
    pub fn host(&self) -> Option<&Host> {
        self.remote.as_ref().filter(|_| self.agent_socket.is_none())
    }
}
