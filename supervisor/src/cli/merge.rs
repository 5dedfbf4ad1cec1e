//! The arguments of `forkline merge`.

use std::path::PathBuf;

use clap::Args;

use super::values;

#[derive(Args)]
#[command(after_help = "Example:\n  mpirun forkline profile -o 'r%q{OMPI_COMM_WORLD_RANK}' ./app\n  \
                        forkline merge -o all r*.forkline")]
pub struct Merge {
    /// The recording to write; .forkline is added
    #[arg(short, long, value_name = "NAME", default_value = "merged")]
    pub output: PathBuf,
    /// Replace a file of that name
    #[arg(short, long, alias = "force")]
    pub force_overwrite: bool,
    /// Add TIME to the times of a host or of one recording, as in node2=-1.5ms; may be repeated
    #[arg(long, value_name = "WHO=TIME", value_parser = offset)]
    pub offset: Vec<(String, i64)>,
    /// The recordings; .forkline may be left off
    #[arg(value_name = "REC", required = true)]
    pub recordings: Vec<PathBuf>,
}

fn offset(text: &str) -> Result<(String, i64), String> {
    let parsed = text.rsplit_once('=').filter(|(who, _)| !who.is_empty()).and_then(|(who, time)| {
        let (sign, size) = time.strip_prefix('-').map_or((1, time), |size| (-1, size));
        Some((who.to_owned(), sign * values::time(size).ok()? as i64))
    });
    parsed.ok_or_else(|| "give a host or a recording, and a time to add, such as node2=-1.5ms or r3=+40us".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_has_a_name_a_sign_and_a_unit() {
        let expected = [("a", -1_500_000), ("a", 40_000), ("lr=3", 2_000_000_000)];
        assert_eq!(["a=-1.5ms", "a=+40us", "lr=3=2"].map(offset), expected.map(|(who, ns)| Ok((who.to_owned(), ns))));
        assert!(["a", "a=", "=1", "a=--1", "a=soon"].map(offset).iter().all(Result::is_err));
    }
}
