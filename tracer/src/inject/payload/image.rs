//! The bytes of the payload's shared object.

use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;

use forkline_payload::abi::Config;
use forkline_wire::osrt::FUNCTIONS;
use goblin::elf::sym::sym64::Sym;
use nix::fcntl::{FcntlArg, SealFlag, fcntl};

use super::options::PayloadOptions;

pub static IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/payload.so"));

/// Takes the hooks of a family that is off out of every call's way. Loaders skip a symbol whose value is 0.
fn hide_unwanted_symbols(image: &mut [u8], options: &PayloadOptions) {
    let is_timed = |name: &str| FUNCTIONS.iter().any(|function| function.name.bytes() == name.as_bytes());
    let is_unwanted = |name: &str| match name {
        "dlopen" => options.patterns.is_empty() && options.python_patterns.is_empty(),
        _ => options.osrt_threshold_ns.is_none() && (is_timed(name) || name.contains("longjmp")),
    };
    let elf = goblin::elf::Elf::parse(IMAGE).expect("the payload is an ELF file");
    let table = elf.dynamic.as_ref().expect("the payload is a shared object").info.symtab;
    for (index, _) in elf.dynsyms.iter().enumerate().filter(|(_, symbol)| is_unwanted(&elf.dynstrtab[symbol.st_name])) {
        image[table + index * size_of::<Sym>() + offset_of!(Sym, st_value)..][..8].fill(0);
    }
}

/// A copy of the image with its configuration filled in.
pub(super) fn image_for(options: &PayloadOptions, arena_path: &str, arena_identity: [u64; 3]) -> Vec<u8> {
    let mut image = IMAGE.to_vec();
    let at = memchr::memmem::find(IMAGE, &Config::BLANK.marker).expect("the payload has the marker");
    options.write_to(&mut image[at..][..size_of::<Config>()], arena_path, arena_identity);
    hide_unwanted_symbols(&mut image, options);
    image
}

/// The first byte goes last: if we are killed meanwhile, a loader must refuse the file rather than map half of it.
pub fn write_sealed(file: &File, image: &[u8]) -> io::Result<()> {
    file.write_all_at(&image[1..], 1)?;
    file.write_all_at(&image[..1], 0)?;
    let seals = SealFlag::F_SEAL_WRITE | SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SEAL;
    fcntl(file, FcntlArg::F_ADD_SEALS(seals))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use memchr::memmem;

    use super::*;

    #[test]
    fn the_payload_cannot_panic() {
        assert_eq!(memmem::find(IMAGE, b"<forkline panic>"), None);
    }

    #[test]
    fn the_payload_has_one_config() {
        assert_eq!(memmem::find_iter(IMAGE, &Config::BLANK.marker).count(), 1);
    }

    #[test]
    fn the_payload_asks_libc_for_nothing_that_allocates_or_locks_in_an_event() {
        let harmless = "__errno_location __pointer_chk_guard _dl_debug_addr _r_debug clock_gettime environ getauxval \
                        gnu_get_libc_version pthread_getcpuclockid pthread_self";
        let only_at_setup = "__register_atfork dlsym pthread_atfork";
        let elf = goblin::elf::Elf::parse(IMAGE).unwrap();
        assert_eq!(elf.libraries, [""; 0]);
        for symbol in elf.dynsyms.iter().filter(|symbol| symbol.st_shndx == 0 && symbol.st_name != 0) {
            let name = &elf.dynstrtab[symbol.st_name];
            assert!(harmless.split(' ').chain(only_at_setup.split(' ')).any(|known| known == name), "{name}");
        }
    }
}
