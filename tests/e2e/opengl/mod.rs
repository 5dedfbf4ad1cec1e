//! OpenGL on Mesa's software renderer, and on a stand-in whose clock misbehaves.

mod capture;
mod clocks;
mod contexts;
mod routes;
mod views;

use crate::support::{Lab, Recorded};

const MESA: [&str; 6] = ["libegl-dev", "libegl-mesa0", "libgl-dev", "libgl1-mesa-dri", "libgles-dev", "libopengl-dev"];
/// The libraries come before the source on the compiler's command line.
const LINKING: &str = "gcc -Wl,--no-as-needed";

impl Lab {
    fn with_scene() -> Self {
        Self::new().with_build("gl_scene", &format!("{LINKING} -lEGL -lOpenGL"), "gl_scene")
    }
}

impl Recorded {
    /// `name|calls`, by name.
    fn gl_calls(&self) -> Vec<String> {
        self.rows("SELECT value, count(*) FROM OPENGL_API JOIN StringIds ON id = nameId GROUP BY value ORDER BY value")
    }

    /// On the CPU, and on the GPU.
    fn frames(&self) -> [u32; 2] {
        [0, 1].map(|side| self.one(&format!("SELECT count(*) FROM FORKLINE_GL_FRAMES WHERE onGpu = {side}")))
    }

    /// `name|depth|on the CPU|on the GPU`, by name.
    fn groups(&self) -> Vec<String> {
        self.rows(
            "SELECT value, depth, sum(NOT onGpu), sum(onGpu) FROM FORKLINE_GL_GROUPS JOIN StringIds ON id = nameId
             GROUP BY value, depth ORDER BY value, depth",
        )
    }

    #[track_caller]
    fn assert_nothing_is_missing(&self) {
        let findings = ["clock-skew", "gpu-time-missing", "ring-corrupt"].map(|code| self.findings(code)).concat();
        assert_eq!((self.lost(), findings), (0, vec![]));
        assert_eq!(self.rows("SELECT DISTINCT exitCode FROM FORKLINE_PROCESSES"), ["0"]);
    }

    /// For what gl_scene draws.
    #[track_caller]
    fn assert_whole_frames(&self, count: u32) {
        self.assert_nothing_is_missing();
        assert_eq!(self.frames(), [count; 2]);
        assert_eq!(self.groups(), [format!("clear|1|{count}|{count}"), format!("scene|0|{count}|{count}")]);
    }
}
