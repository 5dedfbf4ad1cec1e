//! Handles what a payload says about its process, as opposed to the events on its timeline.

use forkline_formats::assemble::Metadata;
use forkline_formats::{Change, ProcessId, Time};

use super::processes::{ProcessTable, senders, untraced};
use super::unmatched::Unmatched;

/// Programs repeat themselves, so only what is new is noted. `since` is when the last round began.
pub fn apply(metadata: Metadata, id: ProcessId, table: &mut ProcessTable, unmatched: &mut Unmatched, since: Time) {
    let Some(known) = table.tree().get(id) else { return };
    match metadata {
        Metadata::ThreadName { tid, name } => {
            let tid = table[id].thread_ids.translate(tid);
            if known.thread(tid).is_none_or(|thread| thread.given_name.as_ref() != Some(&name)) {
                table.change(id, Change::ThreadNamed { tid, name });
            }
        }
        Metadata::Category(category) if known.categories.contains(&category) => {}
        Metadata::Category(category) => table.change(id, Change::CategoryNamed(category)),
        Metadata::Program { program, cwd } => untraced::note_program(table, id, program, cwd, since),
        Metadata::NameSeen { name, domain } => unmatched.ranges.add(name, &domain),
        Metadata::Rearmed(path) => table.amend_attachment(id, |attachment| attachment.rearmed.push(path)),
        Metadata::Kill(kill) => senders::note_kill(table, id, kill),
        Metadata::HookMatched(bits) => unmatched.hooks.note_matches(bits),
        Metadata::PythonMatched(bits) => unmatched.python.note_matches(bits),
        Metadata::PythonFunctionSeen(name) => unmatched.python.note_function(name),
        Metadata::PythonArming(arming) if known.python_arming.as_ref() == Some(&arming) => {}
        Metadata::PythonArming(arming) => table.change(id, Change::PythonArming(arming)),
        Metadata::LibrarySearched(path) => {
            unmatched.hooks.note_library(path, known.images.last().map_or("", |image| &image.cwd))
        }
    }
}
