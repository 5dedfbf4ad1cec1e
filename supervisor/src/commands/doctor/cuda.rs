//! Whether this machine has a CUDA driver, and a CUPTI that works with it.

use std::ffi::{CStr, OsStr, c_int};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use forkline_formats::analysis::findings::{Code, findings};
use forkline_formats::model::text::counted;

use super::{Check, Trial};

const DRIVER: &str = "cuda-driver";
const CUPTI: &str = "cupti";
/// `CUDA_ERROR_NO_DEVICE`
const NO_DEVICE: c_int = 100;

/// Starts CUDA, and prints the result, the driver's version and the number of GPUs. With no driver it prints nothing.
pub fn probe() -> ExitCode {
    // SAFETY: the name is a C string, and the driver's constructors are meant to run in any process.
    let driver = unsafe { libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY) };
    if driver.is_null() {
        return ExitCode::SUCCESS;
    }
    let call = |name: &CStr, argument: *mut c_int| {
        // SAFETY: the driver stays loaded, and a missing symbol becomes `None`. Each function named below takes a
        // pointer to an int, or flags for which null is 0.
        unsafe {
            let function: Option<unsafe extern "C" fn(*mut c_int) -> c_int> =
                std::mem::transmute(libc::dlsym(driver, name.as_ptr()));
            function.map_or(-1, |function| function(argument))
        }
    };
    let result = call(c"cuInit", std::ptr::null_mut());
    let (mut version, mut devices) = (0, 0);
    call(c"cuDriverGetVersion", &mut version);
    call(c"cuDeviceGetCount", &mut devices);
    println!("{result} {version} {devices}");
    ExitCode::SUCCESS
}

/// A machine with no GPU is healthy.
pub(super) fn checks(cupti: Option<&Path>) -> Result<[Check; 2]> {
    let options = cupti.iter().flat_map(|path| [OsStr::new("--cupti"), path.as_os_str()]);
    let trial = Trial::run(&Vec::from_iter(options), &["--cuda"])?;
    let not_needed = || Check::passed(CUPTI, "not needed without CUDA");
    let numbers: Vec<c_int> = trial.printed.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    let &[result, version, devices] = &numbers[..] else {
        return Ok([Check::passed(DRIVER, "none is installed; everything but CUDA is recorded"), not_needed()]);
    };
    // The version is 1000 * major + 10 * minor.
    let supports = format!("supports CUDA {}.{}", version / 1000, version % 1000 / 10);
    Ok(match result {
        0 => [Check::passed(DRIVER, format!("{supports}, and sees {}", counted(devices as u64, "GPU"))), trial.cupti()],
        NO_DEVICE => [Check::passed(DRIVER, format!("{supports}, and sees no GPU")), not_needed()],
        error => [
            Check::failed(DRIVER, format!("cuInit failed with error {error}"), "see what `nvidia-smi` says"),
            Check::failed(CUPTI, "not tried, since CUDA did not start", "fix the driver first"),
        ],
    })
}

impl Trial {
    fn cupti(&self) -> Check {
        let Some((process, cuda)) = self.processes().find_map(|process| Some((process, process.cuda.as_ref()?))) else {
            return Check::failed(CUPTI, "the driver did not load the hooks", "fix injection first");
        };
        let mut all = findings(self.recording.session(), process).into_iter();
        match all.find(|finding| matches!(finding.code, Code::CuptiNotFound | Code::CuptiError | Code::CuptiInUse)) {
            Some(finding) if finding.code == Code::CuptiNotFound => {
                let detail = "none was found, though a Python program may have its own among its packages";
                Check::failed(CUPTI, detail, finding.advice())
            }
            Some(finding) => Check::failed(CUPTI, finding.headline(), finding.advice()),
            None if process.events == 0 => {
                Check::failed(CUPTI, format!("{} reported nothing", cuda.cupti), "name another with --cupti")
            }
            None => Check::passed(CUPTI, format!("{} reported {}", cuda.cupti, counted(process.events, "call"))),
        }
    }
}
