//! Tells the tracer's build script where this crate's source is, to compile it into the payload.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::metadata=source={}/src", std::env::var("CARGO_MANIFEST_DIR").expect("cargo sets it"));
}
