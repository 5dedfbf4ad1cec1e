//! The kinds of finding.

macro_rules! codes {
    ($($variant:ident = $name:literal,)*) => {
        /// The kind of a finding. The gravest sorts first.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Code { $(#[doc = concat!("`", $name, "` in docs/missing-events.md.")] $variant,)* }

        impl Code {
            /// Every code, the gravest first.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name that `explain` prints. It is part of the JSON output.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

codes! {
    CaptureNeverStarted = "capture-never-started",
    RingCorrupt = "ring-corrupt",
    EventsDropped = "events-dropped",
    ClockSkew = "clock-skew",
    NoPtrace = "no-ptrace",
    ExecFailed = "exec-failed",
    LoaderFailed = "loader-failed",
    NvtxDisabled = "nvtx-disabled",
    CuptiNotFound = "cupti-not-found",
    CuptiError = "cupti-error",
    CuptiInUse = "cupti-in-use",
    HookUnmatched = "hook-unmatched",
    PythonUnarmed = "python-unarmed",
    PythonFunctionUnmatched = "python-function-unmatched",
    PythonUnsupported = "python-unsupported",
    PythonUnreadable = "python-unreadable",
    PythonSamplesFailed = "python-samples-failed",
    NativeUnsampled = "native-unsampled",
    ModuleUnreadable = "module-unreadable",
    StaticBinary = "static-binary",
    UnsupportedArch = "unsupported-arch",
    UnreadableBinary = "unreadable-binary",
    Setuid = "setuid",
    OtherTracer = "other-tracer",
    Released = "released",
    AttachedLate = "attached-late",
    HandedOff = "handed-off",
    InjectionReplaced = "injection-replaced",
    Killed = "killed",
    CudaTailLost = "cuda-tail-lost",
    GpuTimeMissing = "gpu-time-missing",
    StillRunning = "still-running",
    UnbalancedRanges = "unbalanced-ranges",
    EventsCut = "events-cut",
    RingStalled = "ring-stalled",
    VariableChanged = "variable-changed",
    OutsideCapture = "outside-capture",
    NotHooked = "not-hooked",
    NoAnnotations = "no-annotations",
}

impl serde::Serialize for Code {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
