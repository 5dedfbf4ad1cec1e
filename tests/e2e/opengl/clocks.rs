//! A stand-in GPU, whose clock is 85 s ahead, drifts and wraps. Mesa's is the CPU's own.

use super::{LINKING, MESA};
use crate::support::{Lab, Recorded, needs};

fn record(settings: &str, frames: u32) -> Recorded {
    let lab = Lab::new().with_build("stand_in_gl", "gcc -shared -fPIC", "libEGL.so.1");
    let lab = lab.with_build("gl_clock", &format!("{LINKING} -Wl,-rpath,'$ORIGIN' ./libEGL.so.1"), "gl_clock");
    let (finished, recorded) = lab.profile(&format!("env {settings} ./gl_clock {frames}"));
    finished.ok();
    recorded
}

#[test]
fn a_clock_that_is_offset_drifts_and_wraps_is_put_right() {
    needs!(MESA);
    for bits in [30, 64] {
        let recorded = record(&format!("BITS={bits}"), 100);
        recorded.assert_nothing_is_missing();
        assert_eq!((recorded.frames(), recorded.groups()), ([100, 100], vec!["scene|0|100|100".to_owned()]));
        // The stand-in does its work at once, so each group on the GPU lies between two ranges. A reading of the
        // clocks that was interrupted may move a few, but drift that went uncorrected would move them all.
        let in_place: u32 = recorded.one(
            "SELECT count(*) FROM FORKLINE_GL_GROUPS gpu, ranges around, ranges inside
             WHERE onGpu AND around.name = 'around' AND inside.name = 'inside'
             AND inside.start BETWEEN around.start AND around.end
             AND gpu.start BETWEEN around.start AND inside.start + 5000
             AND gpu.end BETWEEN inside.end AND around.end + 5000",
        );
        assert!(in_place >= 90, "{in_place} of 100 at {bits} bits");
        let own_calls =
            ["eglMakeCurrent|1", "eglSwapBuffers|100", "glFinish|1", "glPopDebugGroup|100", "glPushDebugGroup|100"];
        assert_eq!(recorded.gl_calls(), own_calls);
    }
}

#[test]
fn a_counter_of_no_bits_is_not_used() {
    needs!(MESA);
    let recorded = record("BITS=0", 5);
    assert_eq!((recorded.frames(), recorded.findings("clock-skew")), ([5, 0], vec![]));
    assert!(recorded.findings("gpu-time-missing")[0].contains("10 OpenGL spans is missing: no timer"));
}

#[test]
fn gpu_work_outside_the_recording_is_a_finding_and_costs_nothing_else() {
    needs!(MESA);
    for jump in [85, -85] {
        let recorded = record(&format!("BITS=64 JUMP={jump}"), 5);
        assert_eq!((recorded.frames(), recorded.groups()), ([5, 0], vec!["scene|0|5|0".to_owned()]));
        let finding = recorded.findings("clock-skew")[0];
        assert!(
            finding.starts_with("10 events had a time outside the recording") && finding.contains("up to 8"),
            "{finding}"
        );
        assert!(recorded.findings("gpu-time-missing").is_empty());
    }
}

#[test]
fn a_counter_sample_outside_the_recording_is_the_same_finding() {
    needs!(MESA);
    let (_, recorded) = Lab::new().with("counter_from_future").profile("./counter_from_future");
    assert!(recorded.findings("clock-skew")[0].starts_with("1 event had a time outside the recording"));
    assert!(recorded.one::<bool>("SELECT c.start < p.end FROM FORKLINE_COUNTERS c, FORKLINE_PROCESSES p"));
}

#[test]
fn a_program_that_lets_go_in_every_frame_is_waited_for_only_at_first() {
    needs!(MESA);
    // Each wait for this GPU takes a second, so the test would run out of time.
    let recorded = record("BITS=64 STUCK=1 LET_GO=1", 200);
    assert_eq!(recorded.frames(), [200, 0]);
}

#[test]
fn a_gpu_that_never_answers_holds_nothing_up() {
    needs!(MESA);
    let recorded = record("BITS=64 STUCK=1", 600);
    assert_eq!(recorded.frames(), [600, 0]);
    let findings = recorded.findings("gpu-time-missing");
    assert!(findings[0].contains("176 OpenGL spans is missing: too many results"), "{findings:?}");
    assert!(findings[1].contains("1,024 OpenGL spans is missing: the context or the program"), "{findings:?}");
}
