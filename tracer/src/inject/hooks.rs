//! The result of injecting one program.

/// Whether a program gets the payload's hooks, or why not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Hooks {
    /// The program is set up to load the payload.
    Injected {
        /// The injection variables that are in the program's environment.
        variables: Vec<&'static str>,
        /// The injection variables that had named some other library.
        replaced: Vec<&'static str>,
    },
    /// Injection is off, or the program will not run any code of its own.
    #[default]
    Off,
    /// The user has excluded the program.
    Excluded,
    /// The program is statically linked.
    Static,
    /// The program is for another CPU or word size.
    UnsupportedArch,
    /// The program gains privilege, so its loader ignores preloads.
    Setuid,
    /// The program's memory or executable is closed to the tracer.
    Unreadable,
    /// Injection failed for this reason.
    Failed(String),
}
