//! Why an export fails.

/// Why an export, or the page, could not be written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The recording could not be read, or the output written.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// SQLite refused a statement.
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    /// The selection has nothing that folded stacks could show.
    #[error(
        "there are no samples or push/pop ranges to fold; widen the filters, try another --stacks, or record a longer \
         run with --python-sampling and --sample left on"
    )]
    NoStacks,
}
