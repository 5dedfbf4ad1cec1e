//! The page's scripts. Each is a JavaScript module, which an import map in the page holds as it was written.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};

/// What the modules may take in the page.
pub(super) const BYTES: usize = 250_000;

macro_rules! modules {
    ($($path:literal)*) => { &[$(($path, include_str!(concat!("page/", $path)))),*] };
}

const MODULES: &[(&str, &str)] = modules![
    "canvas.js" "data.js" "details.js" "dom.js" "format.js" "heading.js" "main.js" "search.js" "state.js" "url.js"
    "model/causes.js" "model/events.js" "model/gpu.js" "model/processes.js" "model/profile.js" "model/spans.js"
    "model/stacks.js" "model/things.js" "model/threads.js"
    "panel/call_tree.js" "panel/causes.js" "panel/findings.js" "panel/flame_graph.js" "panel/processes.js"
    "panel/profile_tools.js" "panel/reports.js" "panel/reports_in_range.js" "panel/table.js" "panel/tabs.js"
    "timeline/draw_lanes.js" "timeline/draw_overlays.js" "timeline/draw_processes.js" "timeline/draw_threads.js"
    "timeline/emphasis.js" "timeline/first_screen.js" "timeline/hit.js" "timeline/keys.js" "timeline/names.js"
    "timeline/navigate.js" "timeline/pointer.js" "timeline/render.js" "timeline/rows.js" "timeline/view.js"
];

pub(super) fn import_map() -> String {
    let entry = |(path, source): &(&str, &str)| {
        // Without a name, a stack trace would have the whole URL.
        let named = format!("{source}\n//# sourceURL={path}");
        (
            format!("#page/{path}"),
            format!("data:text/javascript;charset=utf-8;base64,{}", BASE64_STANDARD.encode(named)),
        )
    };
    serde_json::json!({ "imports": BTreeMap::from_iter(MODULES.iter().map(entry)) }).to_string()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_modules_fit_their_room() {
        assert!(super::import_map().len() <= super::BYTES);
    }
}
