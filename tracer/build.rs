//! Compiles the payload to the shared object that the tracer embeds.
//!
//! Stable cargo cannot depend on a build artifact. So the payload and its two dependencies are ordinary dependencies
//! that export their source folders, and this script runs rustc on those. That also works from a published package.

use std::env::var;
use std::process::Command;

/// The payload is optimised in every profile: that is what removes its panics and their need for a runtime.
const COMMON_FLAGS: &[&str] =
    &["--edition=2024", "--cap-lints=allow", "-Copt-level=3", "-Cpanic=abort", "-Ccodegen-units=1"];

const PAYLOAD_FLAGS: &[&str] = &[
    "--crate-type=staticlib",
    "--cfg=in_target",
    "-Clto=fat",
    // Cancellation and exceptions unwind through the hooks.
    "-Cforce-unwind-tables=yes",
    // Unless each function starts a cache line, a hook's cost moves by up to a tenth with edits to unrelated code.
    "-Cllvm-args=-align-all-functions=6",
];

/// rustc cannot link the payload: its own version script cannot be combined with one that names versions.
const LINK_FLAGS: &[&str] = &[
    "-shared",
    "-nostdlib",
    // The payload is one object in the archive, so any one of its symbols pulls in all of it.
    "-Wl,--undefined=InitializeInjection",
    "-Wl,--gc-sections,--strip-debug,--eh-frame-hdr,--hash-style=gnu,--build-id,-z,noexecstack",
    // Calls between our own functions must not be open to interposition.
    "-Wl,-Bsymbolic",
    // Every program in the tree loads the payload, so it has few segments and nothing left to bind later.
    "-Wl,-z,norelro,-z,now,-z,noseparate-code",
    // NVTX's tables keep pointing here after any `dlclose`.
    "-Wl,-z,nodelete",
];

fn main() {
    let out = var("OUT_DIR").expect("cargo sets it");
    let mut flags: Vec<String> = PAYLOAD_FLAGS.iter().map(|&flag| flag.to_owned()).collect();
    for name in ["forkline_shm_ring", "forkline_wire"] {
        let rlib = format!("{out}/lib{name}.rlib");
        compile(name, &rlib, &["--crate-type=rlib".to_owned()]);
        flags.push(format!("--extern={name}={rlib}"));
    }
    compile("forkline_payload", &format!("{out}/payload.a"), &flags);
    let cpu = var("CARGO_CFG_TARGET_ARCH").expect("cargo sets it");
    let version_script = format!("{}/arch/{cpu}/exports.map", source("forkline_payload"));
    let status = Command::new(var("RUSTC_LINKER").unwrap_or("cc".to_owned()))
        .args(LINK_FLAGS)
        .args(["-Xlinker", &format!("--version-script={version_script}")])
        .args([&format!("{out}/payload.a"), "-o", &format!("{out}/payload.so")])
        .status()
        .expect("the C compiler can be run");
    assert!(status.success(), "linking the payload failed");
}

fn source(name: &str) -> String {
    var(format!("DEP_{}_SOURCE", name.to_uppercase())).expect("the crate's build script exports it")
}

fn compile(name: &str, output: &str, flags: &[String]) {
    let source = source(name);
    println!("cargo::rerun-if-changed={source}");
    let status = Command::new(var("RUSTC").expect("cargo sets it"))
        .args(["--crate-name", name, "--target", &var("TARGET").expect("cargo sets it"), "-o", output])
        .arg(format!("--remap-path-prefix={source}={name}"))
        .arg(format!("{source}/lib.rs"))
        .args(COMMON_FLAGS)
        .args(flags)
        .status()
        .expect("rustc can be run");
    assert!(status.success(), "compiling {name} for the payload failed");
}
