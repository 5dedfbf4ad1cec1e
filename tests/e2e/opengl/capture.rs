//! OpenGL in a window, and after an attach.

use super::MESA;
use crate::support::{Lab, may_attach, needs, skip_unless};

#[test]
fn a_context_from_before_a_window_is_timed_within_it() {
    needs!(MESA);
    // A frame is recorded if it begins in the window: not the first of these five, but the one after them.
    let steps = "create 20 open-window 5 close-window 20";
    let (_, recorded) = Lab::with_scene().profile(&format!("-p window --capture-range-end repeat ./gl_scene {steps}"));
    recorded.assert_whole_frames(5);
    assert!(recorded.gl_calls().contains(&"eglSwapBuffers|5".to_owned()));
}

#[test]
fn calls_and_frames_are_recorded_after_an_attach() {
    needs!(MESA);
    skip_unless!(may_attach(), "Yama forbids attaching");
    let lab = Lab::with_scene();
    let mut job = lab.start("exec ./gl_scene create 3 wait 5 wait 2");
    let recorded = lab.attach(&job.line(), || {
        job.send("\n");
        job.line();
    });
    assert!(recorded.gl_calls().contains(&"glClear|5".to_owned()));
    assert_eq!((recorded.frames(), recorded.findings("gpu-time-missing").len()), ([5, 0], 1));
    job.finish().ok();
}
