//! Each way to reach OpenGL, with apitrace as an independent count.

use std::collections::BTreeMap;

use super::LINKING;
use super::MESA;
use crate::support::{Job, Lab, Recorded, needs};

/// An X server of the test's own, with no TCP listener.
struct Display {
    server: Job,
    /// For the start of a command.
    setting: String,
}

impl Display {
    fn start(lab: &Lab) -> Self {
        let server = lab.start("exec Xvfb -displayfd 1 -nolisten tcp -noreset -screen 0 320x320x24");
        Self { setting: format!("env DISPLAY=:{}", server.line()), server }
    }
}

impl Drop for Display {
    /// Given the time, it removes its socket.
    fn drop(&mut self) {
        self.server.signal(nix::sys::signal::Signal::SIGTERM);
        self.server.wait();
    }
}

/// `setting` comes before `apitrace` on its command line.
#[track_caller]
fn assert_agrees_with_apitrace(lab: &Lab, recorded: &Recorded, setting: &str, api: &str, command: &str) {
    lab.sh(&format!("{setting} apitrace trace --api {api} -o calls.trace {command}")).ok();
    let dump = lab.sh("apitrace dump --verbose --multiline=no --color=never calls.trace").ok().stdout;
    let mut calls = BTreeMap::<_, u32>::new();
    // It invents a few calls, for the sake of replay.
    for line in dump.lines().filter(|line| line.starts_with(|c: char| c.is_ascii_digit()) && !line.ends_with("// fake"))
    {
        *calls.entry(line.split([' ', '(']).nth(1).unwrap()).or_default() += 1;
    }
    assert_eq!(recorded.gl_calls(), Vec::from_iter(calls.iter().map(|(name, count)| format!("{name}|{count}"))));
    let summary: serde_json::Value = serde_json::from_str(&lab.sh("apitrace info calls.trace").ok().stdout).unwrap();
    assert_eq!(summary["FramesCount"], recorded.frames()[0]);
}

#[test]
fn glxgears_has_the_calls_and_frames_that_apitrace_counts() {
    needs!(MESA);
    needs!(["apitrace", "mesa-utils", "xvfb"]);
    let lab = Lab::new().with_build("escape_after_frames", "gcc -shared -fPIC", "escape.so");
    let display = Display::start(&lab);
    let setting = format!("{} LD_PRELOAD=./escape.so", display.setting);
    let (finished, recorded) = lab.profile(&format!("{setting} glxgears"));
    finished.ok();
    assert_eq!(recorded.frames(), [50, 50]);
    recorded.assert_nothing_is_missing();
    assert_agrees_with_apitrace(&lab, &recorded, &setting, "gl", "glxgears");
}

#[test]
fn an_egl_program_has_the_calls_and_frames_that_apitrace_counts() {
    needs!(MESA);
    needs!(["apitrace"]);
    let (lab, command) = (Lab::with_scene(), "./gl_scene create 30 report threads release destroy terminate");
    let recorded = lab.undisturbed(command);
    recorded.assert_whole_frames(60);
    assert_agrees_with_apitrace(&lab, &recorded, "", "egl", command);
}

fn without_lookups(recorded: &Recorded) -> Vec<String> {
    recorded.gl_calls().into_iter().filter(|row| !row.contains("GetProcAddress")).collect()
}

#[test]
fn every_route_through_egl_gives_the_same_calls() {
    needs!(MESA);
    let lab = Lab::with_scene();
    let linked = lab.undisturbed("./gl_scene create 10").gl_calls();
    assert!(linked.contains(&"glClear|10".to_owned()), "{linked:?}");
    let mut lab = lab;
    for flags in ["-lEGL -lGL -fno-plt -Wl,-z,now", "-DROUTE=1 -lEGL", "-DROUTE=2"] {
        lab = lab.with_build("gl_scene", &format!("{LINKING} {flags}"), "gl_scene");
        let recorded = lab.undisturbed("./gl_scene create 10");
        recorded.assert_whole_frames(10);
        assert_eq!(without_lookups(&recorded), linked, "{flags}");
    }
}

#[test]
fn every_route_through_glx_gives_the_same_calls() {
    needs!(MESA);
    needs!(["xvfb"]);
    let lab = Lab::new().with_build("glx_frames", &format!("{LINKING} -lX11"), "loading");
    let lab = lab.with_build("glx_frames", &format!("{LINKING} -DLINKED -lGL -lX11"), "legacy");
    let lab = lab.with_build("glx_frames", &format!("{LINKING} -DLINKED -lGLX -lOpenGL -lX11"), "split");
    let display = Display::start(&lab);
    let expected = "glClear|20 glGetError|2 glPopDebugGroup|20 glPushDebugGroup|20 glXChooseVisual|2 \
                    glXCreateContext|2 glXDestroyContext|2 glXMakeCurrent|2 glXSwapBuffers|20";
    for route in ["legacy", "split", "loading dlsym", "loading glXGetProcAddress", "loading glXGetProcAddressARB"] {
        let recorded = lab.undisturbed(&format!("{} ./{route}", display.setting));
        assert_eq!(without_lookups(&recorded).join(" "), expected, "{route}");
        assert_eq!((recorded.frames(), recorded.groups()), ([20, 20], vec!["scene|0|20|20".to_owned()]), "{route}");
        recorded.assert_nothing_is_missing();
    }
}

#[test]
fn gles_is_recorded_like_gl() {
    needs!(MESA);
    let lab = Lab::new().with_build("gl_scene", &format!("{LINKING} -lEGL -lGLESv2 -lOpenGL"), "gl_scene");
    lab.undisturbed("./gl_scene es create 10 report").assert_whole_frames(10);
    let oldest = lab.undisturbed("env MESA_GLES_VERSION_OVERRIDE=2.0 ./gl_scene es create 10 report");
    assert_eq!((oldest.frames(), oldest.groups()), ([10, 0], vec!["clear|1|10|0".into(), "scene|0|10|0".into()]));
}

#[test]
fn a_call_that_one_library_passes_to_another_counts_once() {
    needs!(MESA);
    let lab = Lab::with_scene().with_build("forwards_gl", "gcc -shared -fPIC", "libGL.so.1");
    let forwarded = lab.undisturbed("env LD_PRELOAD=./libGL.so.1 ./gl_scene create 10");
    forwarded.assert_whole_frames(10);
    assert_eq!(forwarded.gl_calls(), lab.profile("./gl_scene create 10").1.gl_calls());
}

#[test]
fn python_reaches_gl_through_ctypes() {
    needs!(["libgl-dev"]);
    let script = "import ctypes; gl = ctypes.CDLL('libGL.so.1'); [gl.glFlush() for _ in range(7)]";
    assert_eq!(
        Lab::new().undisturbed(&format!("env -i \"$(command -v python)\" -c \"{script}\"")).gl_calls(),
        ["glFlush|7"]
    );
}

#[test]
fn a_process_that_does_not_load_gl_finds_none() {
    let (finished, recorded) = Lab::new().with("finds_no_gl").profile("./finds_no_gl");
    assert_eq!((finished.ok().stdout.as_str(), recorded.gl_calls()), ("none\n", vec![]));
}

#[test]
fn it_can_be_left_out() {
    needs!(MESA);
    let lab = Lab::with_scene();
    for (families, frames) in [("nvtx,osrt", 0), ("opengl", 3)] {
        let (_, recorded) = lab.profile(&format!("-t {families} ./gl_scene create 3"));
        assert_eq!((recorded.frames(), recorded.gl_calls().is_empty()), ([frames; 2], frames == 0), "{families}");
    }
}

#[test]
fn a_hook_that_matches_only_gl_functions_has_matched() {
    needs!(MESA);
    let (_, recorded) = Lab::with_scene().profile("--hook 'glClear*' ./gl_scene create 3");
    assert_eq!(recorded.findings("hook-unmatched"), [""; 0]);
    assert!(recorded.gl_calls().contains(&"glClear|3".to_owned()));
}
