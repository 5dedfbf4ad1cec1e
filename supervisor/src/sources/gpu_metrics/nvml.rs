//! The few functions of NVML, the driver's management library, that the readings need.

use std::ffi::{CStr, c_void};

use anyhow::{Context, Result, ensure};
use forkline_formats::model::cuda::Device;
use libloading::Library;

const SUCCESS: u32 = 0;
const SM_CLOCK: u32 = 1;
const MEMORY_CLOCK: u32 = 2;

type Handle = *mut c_void;

pub struct Nvml(Library);

pub struct Gpu {
    handle: Handle,
    pub device: Device,
}

/// Calls the function if the library has it, and gives `Some(())` if that succeeds. It is sound only if the types after
/// the arrows are those of the function's parameters.
macro_rules! call {
    ($nvml:expr, $name:literal $(, $argument:expr => $type:ty)*) => {
        match $nvml.0.get::<unsafe extern "C" fn($($type),*) -> u32>($name) {
            Ok(function) => (function($($argument),*) == SUCCESS).then_some(()),
            Err(_) => None,
        }
    };
}

impl Nvml {
    pub fn open() -> Result<Self> {
        // SAFETY: it is the driver's own library, whose constructors need nothing of ours.
        let nvml = Self(unsafe { Library::new("libnvidia-ml.so.1") }.context("the NVIDIA driver is not installed")?);
        // SAFETY: this is the function's type in `nvml.h`.
        ensure!(unsafe { call!(nvml, b"nvmlInit_v2") }.is_some(), "NVML cannot start; see what nvidia-smi says");
        Ok(nvml)
    }

    /// In the order of `nvidia-smi -L`.
    pub fn gpus(&self) -> Vec<Gpu> {
        let mut count = 0;
        // SAFETY: this is the function's type in `nvml.h`.
        unsafe { call!(self, b"nvmlDeviceGetCount_v2", &mut count => &mut u32) };
        (0..count).filter_map(|index| self.gpu(index)).collect()
    }

    fn gpu(&self, index: u32) -> Option<Gpu> {
        // `NVML_DEVICE_UUID_V2_BUFFER_SIZE`, and the same for a name.
        const LEN: usize = 96;
        let (mut handle, mut uuid, mut name) = (std::ptr::null_mut(), [0; LEN], [0; LEN]);
        // SAFETY: these are the functions' types in `nvml.h`, and each buffer has the length that is passed.
        unsafe {
            call!(self, b"nvmlDeviceGetHandleByIndex_v2", index => u32, &mut handle => &mut Handle)?;
            call!(self, b"nvmlDeviceGetUUID", handle => Handle, uuid.as_mut_ptr() => *mut u8, LEN as u32 => u32)?;
            call!(self, b"nvmlDeviceGetName", handle => Handle, name.as_mut_ptr() => *mut u8, LEN as u32 => u32)?;
        }
        let text = |bytes: &[u8]| Some(CStr::from_bytes_until_nul(bytes).ok()?.to_string_lossy().into_owned());
        Some(Gpu { handle, device: Device { id: index, uuid: text(&uuid)?, name: text(&name)?, ..Device::default() } })
    }

    /// Each reading that the GPU gives, with its name.
    pub fn read(&self, gpu: &Gpu) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        let handle = gpu.handle;
        // `nvmlUtilization_t`: of the GPU, and of its memory.
        let mut rates = [0u32; 2];
        // `nvmlMemory_t`: total, free and used.
        let mut memory = [0u64; 3];
        // SAFETY: these are the functions' types in `nvml.h`, with arrays for its structs of one type of field.
        let (has_rates, has_memory) = unsafe {
            (
                call!(self, b"nvmlDeviceGetUtilizationRates", handle => Handle, &mut rates => &mut [u32; 2]).is_some(),
                call!(self, b"nvmlDeviceGetMemoryInfo", handle => Handle, &mut memory => &mut [u64; 3]).is_some(),
            )
        };
        let readings = [
            has_rates.then_some(("utilisation (%)", rates[0].into())),
            has_rates.then_some(("memory utilisation (%)", rates[1].into())),
            has_memory.then_some(("memory used (bytes)", memory[2])),
            self.megahertz(gpu, SM_CLOCK).map(|rate| ("SM clock (MHz)", rate)),
            self.megahertz(gpu, MEMORY_CLOCK).map(|rate| ("memory clock (MHz)", rate)),
        ];
        readings.into_iter().flatten()
    }

    fn megahertz(&self, gpu: &Gpu, clock: u32) -> Option<u64> {
        let mut rate = 0;
        // SAFETY: this is the function's type in `nvml.h`.
        unsafe { call!(self, b"nvmlDeviceGetClockInfo", gpu.handle => Handle, clock => u32, &mut rate => &mut u32) }?;
        Some(rate.into())
    }
}
