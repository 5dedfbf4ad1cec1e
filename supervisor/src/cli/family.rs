//! The values of `--trace`.

use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Family {
    Nvtx,
    #[value(aliases = ["cuda-sw", "cuda-hw"])]
    Cuda,
    // Waits for the GIL are among the blocking calls.
    #[value(alias = "python-gil")]
    Osrt,
    #[value(alias = "opengl-annotations")]
    Opengl,
    #[value(alias = "cublas-verbose")]
    Cublas,
    Cudnn,
    #[value(alias = "cusparse-verbose")]
    Cusparse,
    #[value(alias = "cusolver-verbose")]
    Cusolver,
    #[value(alias = "cudla-verbose")]
    Cudla,
    Nvmedia,
    Nccl,
    Mpi,
    #[value(hide = true)]
    Gds,
    #[value(hide = true)]
    Nvshmem,
    #[value(hide = true)]
    Nvvideo,
    #[value(hide = true)]
    Openacc,
    #[value(hide = true)]
    Openmp,
    #[value(hide = true)]
    Oshmem,
    #[value(hide = true)]
    Syscall,
    #[value(hide = true)]
    TegraAccelerators,
    #[value(hide = true)]
    Ucx,
    #[value(hide = true, alias = "vulkan-annotations")]
    Vulkan,
    None,
}

/// Each library with its `--hook` pattern, and whether it launches CUDA work.
const LIBRARIES: [(Family, &str, bool); 8] = [
    (Family::Cublas, "libcublas*:cublas*", true),
    // cuDNN passes each call on to a function of the same name in a second library.
    (Family::Cudnn, "libcudnn:cudnn*", true),
    (Family::Cusparse, "libcusparse*:cusparse*", true),
    (Family::Cusolver, "libcusolver*:cusolver*", true),
    (Family::Cudla, "libcudla*:cudla*", true),
    (Family::Nvmedia, "libnvmedia*:NvMedia*", false),
    (Family::Nccl, "libnccl*:nccl*", true),
    (Family::Mpi, "libmpi*:MPI_*", false),
];

impl Family {
    pub fn hook_pattern(self) -> Option<&'static str> {
        LIBRARIES.iter().find(|&&(family, ..)| family == self).map(|&(_, pattern, _)| pattern)
    }

    /// Whether asking for this asks for `other`.
    pub fn includes(self, other: Self) -> bool {
        self == other
            || (other == Self::Cuda && LIBRARIES.iter().any(|&(family, _, uses_cuda)| family == self && uses_cuda))
    }

    /// Its name, if it is only accepted so that a pasted command runs.
    pub fn name_if_ignored(self) -> Option<String> {
        self.to_possible_value().filter(|value| value.is_hide_set()).map(|value| value.get_name().to_owned())
    }
}
