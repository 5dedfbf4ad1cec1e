//! Programs with no annotations: their blocking calls, and the functions that `--hook` chooses.

mod blocking;
mod hooked;
mod links;

impl crate::support::Recorded {
    /// `name|calls|those that never returned`, by name.
    fn calls(&self, table: &str) -> Vec<String> {
        self.rows(&format!(
            "SELECT value, count(*), sum(unfinished) FROM {table} JOIN StringIds ON id = nameId GROUP BY 1"
        ))
    }
}
