//! Recognises clients that have a daemon start the real work, where the tracer cannot follow.

use crate::model::Program;

const IN_CONTAINER: &str =
    "Run forkline inside the container: `docker run -v $(which forkline):/forkline IMAGE /forkline profile CMD`.";
const AFTER_LAUNCHER: &str =
    "Put forkline after it, and give each task its own name: `srun forkline profile -o r%q{SLURM_PROCID} CMD`.";
const IN_JOB: &str = "Put forkline inside the job's script: `forkline profile CMD`.";

/// The client, the subcommands that start work (none if it always does), and where forkline belongs.
const CLIENTS: &[(&str, &[&str], &str)] = &[
    ("docker", &["run", "exec", "start", "up", "build"], IN_CONTAINER),
    ("docker-compose", &["run", "exec", "start", "up"], IN_CONTAINER),
    ("nerdctl", &["run", "exec", "start", "up"], IN_CONTAINER),
    ("kubectl", &["run", "exec", "apply", "create"], "Put forkline in the pod's command."),
    ("ssh", &[], "Run forkline on the other host: `ssh HOST forkline profile CMD`."),
    ("srun", &[], AFTER_LAUNCHER),
    ("sbatch", &[], IN_JOB),
    ("qsub", &[], IN_JOB),
    ("bsub", &[], IN_JOB),
    ("at", &[], IN_JOB),
    ("systemd-run", &[], "Put forkline after it: `systemd-run forkline profile CMD`."),
    ("systemctl", &["start", "restart"], "Put forkline in the unit's ExecStart."),
];

/// Where to put forkline instead, if this program is such a client.
pub(super) fn advice(program: &Program) -> Option<&'static str> {
    let name = program.name();
    let (_, subcommands, advice) = CLIENTS.iter().find(|(client, ..)| *client == name)?;
    let has = |words: &[&str]| program.argv.iter().skip(1).any(|argument| words.contains(&argument));
    // With `--scope`, systemd-run execs the command itself.
    let stays_here = name == "systemd-run" && has(&["--scope"]);
    let arguments = Vec::from_iter(program.argv.iter().skip(program.first_argument()).take(2));
    let starts_nothing = matches!(arguments[..], [only] if ["-V", "--version", "--help"].contains(&only));
    ((subcommands.is_empty() || has(subcommands)) && !stays_here && !starts_nothing).then_some(advice)
}

/// Whether `program` is a forkline that records a tree of its own.
pub(super) fn is_forkline(program: &Program) -> bool {
    program.name() == "forkline"
        && program.argv.get(1).is_some_and(|command| command == "profile" || command == "launch")
}
