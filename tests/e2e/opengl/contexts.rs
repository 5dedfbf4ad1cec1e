//! The timer queries share the target's contexts, and it must not notice.

use super::MESA;
use crate::support::{Lab, Recorded, needs};

fn frames_by_context(recorded: &Recorded) -> Vec<String> {
    recorded.rows("SELECT contextId, sum(NOT onGpu), sum(onGpu) FROM FORKLINE_GL_FRAMES GROUP BY 1 ORDER BY 1")
}

#[test]
fn no_error_is_raised_or_swallowed() {
    needs!(MESA);
    let lab = Lab::with_scene();
    for kind in ["", "core", "es"] {
        let command =
            format!("./gl_scene {kind} create 3 report error 3 report create switch bind-wrongly draw report");
        assert_eq!(lab.undisturbed(&command).frames(), [6, 6], "{kind}");
        let errors =
            Vec::from_iter(lab.sh(&command).stdout.lines().map(|line| line.split(',').next().unwrap().to_owned()));
        assert_eq!(errors, ["errors 3000", "errors 3000 500", "errors 3009"], "{kind}");
    }
}

#[test]
fn a_bound_query_buffer_stays_bound_and_is_not_written_to() {
    needs!(MESA);
    Lab::with_scene().undisturbed("./gl_scene core create query-buffer 10 report").assert_whole_frames(10);
}

#[test]
fn a_program_may_number_its_own_queries() {
    needs!(MESA);
    Lab::with_scene().undisturbed("./gl_scene create 4 own-query report").assert_whole_frames(5);
}

#[test]
fn no_query_ends_up_in_a_display_list() {
    needs!(MESA);
    let recorded = Lab::with_scene().undisturbed("./gl_scene create list 1 report");
    assert_eq!(recorded.groups(), ["clear|1|2|1", "scene|0|2|1"]);
    assert!(
        recorded.findings("gpu-time-missing")[0].starts_with("the GPU time of 2 OpenGL spans is missing: no timer")
    );
}

#[test]
fn a_context_without_timer_queries_is_asked_for_none() {
    needs!(MESA);
    let lab = Lab::with_scene();
    let old =
        "env MESA_GL_VERSION_OVERRIDE=2.1 MESA_EXTENSION_OVERRIDE='-GL_ARB_timer_query -GL_EXT_disjoint_timer_query'";
    for kind in ["", "es"] {
        let recorded = lab.undisturbed(&format!("{old} ./gl_scene {kind} create 4 report"));
        assert_eq!((recorded.frames(), recorded.groups()), ([4, 0], vec!["clear|1|4|0".into(), "scene|0|4|0".into()]));
        assert!(recorded.findings("gpu-time-missing")[0].contains("12 OpenGL spans"), "{kind}");
    }
}

#[test]
fn a_push_or_a_pop_that_gl_refuses_changes_nothing() {
    needs!(MESA);
    let recorded = Lab::with_scene().undisturbed("./gl_scene create misuse-groups report draw");
    let deep = (0..63).map(|depth| format!("deep|{depth}|1|1"));
    let expected = ["clear|1|1|1".to_owned()].into_iter().chain(deep).chain(["scene|0|1|1".to_owned()]);
    assert_eq!(recorded.groups(), Vec::from_iter(expected));
}

#[test]
fn each_context_has_its_own_frames_and_groups() {
    needs!(MESA);
    let recorded =
        Lab::with_scene().undisturbed("./gl_scene create 2 push create 3 push switch pop 1 switch pop report");
    assert_eq!(frames_by_context(&recorded), ["1|3|3", "2|3|3"]);
    assert!(recorded.groups().contains(&"open|0|2|2".to_owned()), "{:?}", recorded.groups());
    recorded.assert_nothing_is_missing();
}

#[test]
fn threads_that_end_with_a_context_current_lose_nothing() {
    needs!(MESA);
    let recorded = Lab::with_scene().undisturbed("./gl_scene threads");
    assert_eq!(frames_by_context(&recorded), ["1|10|10", "2|10|10", "3|10|10"]);
    assert_eq!(recorded.one::<u32>("SELECT count(DISTINCT globalTid) FROM FORKLINE_GL_FRAMES"), 3);
}

#[test]
fn a_group_follows_its_context_to_another_thread() {
    needs!(MESA);
    let recorded = Lab::with_scene().undisturbed("./gl_scene create push lend 1 report");
    assert_eq!(frames_by_context(&recorded), ["1|2|2"]);
    assert_eq!(recorded.groups(), ["clear|1|2|2", "open|0|1|1", "scene|0|2|2"]);
    assert!(recorded.findings("unbalanced-ranges").is_empty());
}

#[test]
fn a_destroyed_context_hands_nothing_down() {
    needs!(MESA);
    let rounds = "create 1 release destroy create 1 destroy draw ".repeat(10);
    let recorded = Lab::with_scene().undisturbed(&format!("./gl_scene {rounds} report terminate"));
    recorded.assert_nothing_is_missing();
    assert_eq!(frames_by_context(&recorded), Vec::from_iter((1..=20).map(|context| format!("{context}|1|1"))));
    assert_eq!(recorded.groups(), ["clear|1|30|30", "scene|0|30|30"]);
}

#[test]
fn groups_are_timed_in_a_program_that_never_swaps() {
    needs!(MESA);
    let recorded = Lab::with_scene().undisturbed("./gl_scene create draw-often");
    let on_gpu: u32 = recorded.one("SELECT sum(onGpu) FROM FORKLINE_GL_GROUPS");
    assert_eq!(recorded.one::<u32>("SELECT sum(NOT onGpu) FROM FORKLINE_GL_GROUPS"), 4000);
    // How far the renderer lags is a matter of timing.
    assert_eq!(recorded.findings("gpu-time-missing").is_empty(), on_gpu == 4000);
    assert!(on_gpu >= 1000, "{on_gpu}");
}

#[test]
fn a_forked_child_leaves_its_parents_queries_alone() {
    needs!(MESA);
    let recorded = Lab::with_scene().undisturbed("./gl_scene create 1 draw fork finish");
    assert_eq!(recorded.groups(), ["clear|1|2|2", "scene|0|2|2"]);
    recorded.assert_nothing_is_missing();
}

#[test]
fn times_that_could_not_be_read_before_the_end_are_counted() {
    needs!(MESA);
    let lab = Lab::with_scene();
    for ending in ["kill", "exit-in-handler"] {
        let (_, recorded) = lab.profile(&format!("./gl_scene create 5 finish draw push {ending}"));
        assert_eq!(recorded.groups(), ["clear|1|6|5", "open|0|1|0", "scene|0|6|5"], "{ending}");
        assert_eq!(recorded.one::<u32>("SELECT sum(unfinished) FROM FORKLINE_GL_GROUPS"), 1);
        assert!(
            recorded.findings("gpu-time-missing")[0].contains("2 OpenGL spans is missing: the context or the program")
        );
    }
}
