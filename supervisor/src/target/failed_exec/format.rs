//! What kind of program a file is, from its first bytes, read as the kernel reads them.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};

use forkline_tracer::machine_code::ELF_MACHINE;
use goblin::container::Ctx;
use goblin::elf::header::{ET_DYN, ET_EXEC, ET_REL, machine_to_str};
use goblin::elf::program_header::PT_INTERP;
use goblin::elf::{Elf, Header, ProgramHeader};

/// `BINPRM_BUF_SIZE`
const HEAD_BYTES: usize = 256;
/// The kernel's limit on the program headers.
const MAX_HEADERS_BYTES: usize = 65536;
const PATH_BYTES: u64 = libc::PATH_MAX as u64;

const MAGIC_NUMBERS: [(&[u8], &str); 8] = [
    (b"MZ", "a Windows program"),
    (b"\xcf\xfa\xed\xfe", "a macOS program"),
    (b"\xca\xfe\xba\xbe", "a macOS program or a Java class"),
    (b"\0asm", "a WebAssembly module"),
    (b"PK\x03\x04", "a zip archive"),
    (b"\x1f\x8b", "a gzip file"),
    (b"!<arch>\n", "an ar archive"),
    (b"\x7fELF", "a damaged ELF file"),
];

pub enum Format {
    /// It has a `#!` line, which names this interpreter.
    Script(Vec<u8>),
    /// An ELF program. The kernel may run one for another CPU too, such as a 32-bit one.
    Program { loader: Option<Vec<u8>>, other_cpu: Option<String> },
    /// Text with no `#!` line.
    Text,
    /// Anything else, with its description if it is well known.
    Other(Option<&'static str>),
}

impl Format {
    /// `located` is an `O_PATH` descriptor of a regular file. `None` if that cannot be read.
    pub fn of(located: &File) -> Option<Self> {
        let path = format!("/proc/self/fd/{}", located.as_raw_fd());
        // Opening would otherwise wait for the holder of a lease.
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
        let head = read(&file, 0, HEAD_BYTES)?;
        if let Some(line) = head.strip_prefix(b"#!") {
            let start = line.iter().skip_while(|byte| b" \t".contains(byte));
            let interpreter = Vec::from_iter(start.take_while(|byte| !b" \t\n\0".contains(byte)).copied());
            return Some(if interpreter.is_empty() { Self::Text } else { Self::Script(interpreter) });
        }
        if let Ok(header) = Elf::parse_header(&head) {
            return Some(Self::of_elf(&file, &header));
        }
        // As for a shell, a file is binary if its first line has a NUL.
        let is_text = !head.iter().take_while(|&&byte| byte != b'\n').any(|&byte| byte == 0);
        let name = MAGIC_NUMBERS.iter().find(|(magic, _)| head.starts_with(magic)).map(|&(_, name)| name);
        Some(if is_text && name.is_none() { Self::Text } else { Self::Other(name) })
    }

    fn of_elf(file: &File, header: &Header) -> Self {
        if ![ET_EXEC, ET_DYN].contains(&header.e_type) {
            return Self::Other((header.e_type == ET_REL).then_some("an object file"));
        }
        let name = machine_to_str(header.e_machine).to_lowercase();
        let name = if name.contains("unknown") { format!("number {}", header.e_machine) } else { name };
        Self::Program { loader: loader(file, header), other_cpu: (header.e_machine != ELF_MACHINE).then_some(name) }
    }
}

fn loader(file: &File, header: &Header) -> Option<Vec<u8>> {
    let context = Ctx::new(header.container().ok()?, header.endianness().ok()?);
    let count = usize::from(header.e_phnum);
    let bytes = read(file, header.e_phoff, (count * ProgramHeader::size(context)).min(MAX_HEADERS_BYTES))?;
    let segments = ProgramHeader::parse(&bytes, 0, count, context).ok()?;
    let segment = segments.iter().find(|segment| segment.p_type == PT_INTERP)?;
    let mut path = read(file, segment.p_offset, segment.p_filesz.min(PATH_BYTES) as usize)?;
    path.truncate(memchr::memchr(0, &path)?);
    Some(path)
}

fn read(file: &File, offset: u64, max_len: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; max_len];
    let len = file.read_at(&mut bytes, offset).ok()?;
    bytes.truncate(len);
    Some(bytes)
}
