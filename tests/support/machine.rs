//! What this machine and this user allow.

pub const IS_X86: bool = cfg!(target_arch = "x86_64");
pub const GLIBC_LOADER: &str = if IS_X86 { "/lib64/ld-linux-x86-64.so.2" } else { "/lib/ld-linux-aarch64.so.1" };
pub const MUSL_LOADER: &str = if IS_X86 { "/lib/ld-musl-x86_64.so.1" } else { "/lib/ld-musl-aarch64.so.1" };
/// musl has none of the kernel's headers.
pub const MUSL_GCC_WITH_KERNEL_HEADERS: &str =
    "musl-gcc -idirafter /usr/include -idirafter /usr/include/$(gcc -dumpmachine)";

/// A field of a process's `/proc` status.
pub fn status_of(pid: &str, field: &str) -> String {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(":\t")).unwrap().to_owned()
}

/// At 0, or without Yama, anyone may attach to their own processes. At 1 and 2 only root may, and at 3 nobody.
pub(super) fn yama_scope() -> u32 {
    std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").map_or(0, |scope| scope.trim().parse().unwrap())
}

pub fn may_attach() -> bool {
    yama_scope() == 0 || (is_root() && yama_scope() < 3)
}

/// Whether the programs that use wide vectors can run here.
pub fn has_wide_vectors() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx");
    #[cfg(target_arch = "aarch64")]
    return true;
}

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}
