//! A process that no tracer saw may be gone before the supervisor can look it up, so it sends its own command line.

use forkline_wire::fields::{Token, Writer};
use forkline_wire::{Kind, Record, Text};

use super::emit;
use crate::sys;

#[inline(never)]
pub fn send() {
    let (mut buffer, mut scratch) = ([0; 1536], [0; 768]);
    let mut fields = Writer::new(&mut buffer);
    let mut add = |name, value: Option<&[u8]>| fields.push(name, Token::Text(Text::narrow(value.unwrap_or(&[]))));
    add(b"cmdline".as_slice(), sys::read_file(c"/proc/self/cmdline", &mut scratch));
    add(b"exe", sys::read_link(c"/proc/self/exe", &mut scratch));
    add(b"cwd", sys::read_link(c"/proc/self/cwd", &mut scratch));
    emit::record(Record { fields: fields.written(), ..Record::new(Kind::ProcessInfo) });
}
