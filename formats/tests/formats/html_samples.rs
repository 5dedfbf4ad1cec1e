//! Samples on the timeline page: its stacks, flame graph and call tree.

use std::sync::Arc;

use forkline_formats::model::ThreadState::{OnCpu, Sleeping};
use forkline_formats::model::{CodeOrigin, Frame, Measure};

use crate::html::{page, play};
use crate::sampler::{Sampler, stack};

#[test]
fn the_call_tree_and_the_flame_graph_add_up_the_selected_time() {
    let mut app = Sampler::new();
    app.wall(100, 0, OnCpu, "main:2 parse:3").wall(100, 600, Sleeping, "main:4 nap:5");
    app.wall(100, 800, OnCpu, "main:6 emit:7 parse:3");
    app.recorder.change(0, forkline_formats::Change::PythonSampled);
    play("profile.callTree profile.flameGraph", &page(&app.exit(1000).open()));
}

#[test]
fn the_running_function_shows_however_deep_it_is() {
    let callers = String::from_iter((0..60).map(|depth| format!("caller{depth}:1 ")));
    let in_library = |frame: Arc<Frame>| {
        Arc::new(Frame { origin: CodeOrigin::Package, file: "library.py".into(), ..(*frame).clone() })
    };
    let under_library = stack(&callers).into_iter().map(in_library).chain(stack("test_it:1")).collect();
    let mut app = Sampler::new();
    app.wall(100, 0, OnCpu, &format!("{callers} test_it:1")).wall(100, 600, OnCpu, "other:1");
    play(
        "profile.deepStack profile.ownCode",
        &page(&app.add(100, 700, Measure::Wall(OnCpu), under_library).exit(1000).open()),
    );
}

#[test]
fn a_million_samples_are_thinned_and_keep_their_shares() {
    let stacks = Vec::from_iter(
        (0..4000).map(|n| stack(&format!("main {} f{} g{}", if n % 4 == 0 { "cold" } else { "hot" }, n % 97, n % 89))),
    );
    let mut app = Sampler::new();
    for ms in 1..=1_000_000 {
        app.add(100, ms, Measure::Cpu(1_000_000), stacks[ms as usize % stacks.len()].clone());
    }
    play("profile.manySamples", &page(&app.exit(1_000_001).open()));
}
