//! Programs that are linked or started in unusual ways, and those that the user keeps for another tool.

use crate::support::{GLIBC_LOADER, IS_X86, Lab, MUSL_LOADER, as_each_user, needs};

#[test]
fn musl_programs_are_hooked() {
    needs!(["musl-tools"]);
    as_each_user(Lab::new().with_build("brief_threads", "musl-gcc", "musl"), |lab| {
        assert_eq!(lab.undisturbed("env -i ./musl work 4").counts(), ["work|5|2"]);
    });
}

#[test]
fn programs_that_cannot_be_hooked_are_followed_and_their_children_hooked() {
    needs!(["gcc-multilib"]);
    let mut lab = Lab::new().with("emit").unprivileged();
    let other_cpu = IS_X86.then_some(("-m32", "unsupported-arch"));
    for (flags, code) in [("-static", "static-binary"), ("-static-pie", "static-binary")].into_iter().chain(other_cpu) {
        lab = lab.with_build("spawns", &format!("gcc {flags}"), "odd");
        let recorded = lab.undisturbed("env -i ./odd ./emit child 2");
        assert_eq!((recorded.counts(), recorded.processes.len()), (vec!["child|2|1".to_owned()], 2), "{flags}");
        assert!(recorded.finding(code).starts_with("odd "));
    }
}

#[test]
fn a_static_program_that_calls_nvtx_is_unharmed_by_the_inherited_variable() {
    let lab = Lab::new().with("emit").with_build("emit", "gcc -static -w -Wl,--no-warnings", "static");
    assert_eq!(lab.undisturbed("./emit a 1 ./static b 2 ./emit c 3").counts(), ["a|1|1", "c|3|1"]);
}

#[test]
fn ldd_lists_nothing_of_ours() {
    needs!(["musl-tools"]);
    let lab = Lab::new().with("emit").with_build("emit", "musl-gcc", "musl").unprivileged();
    let listings = format!("ldd ./emit; {GLIBC_LOADER} --list ./emit; {MUSL_LOADER} --list ./musl");
    let recorded = lab.undisturbed(&format!("sh -c '({listings}; {GLIBC_LOADER} --version) | sed s/0x.*//'"));
    assert_eq!([recorded.findings("loader-failed"), recorded.findings("unsupported-arch")].concat(), [""; 0]);
}

#[test]
fn a_program_run_through_its_loader_is_hooked() {
    needs!(["musl-tools"]);
    let lab = Lab::new().with("emit").with_build("emit", "musl-gcc", "musl").unprivileged();
    let recorded = lab.undisturbed(&format!("{GLIBC_LOADER} ./emit a 1 {MUSL_LOADER} ./musl b 2 printenv LD_PRELOAD"));
    assert_eq!(recorded.counts(), ["a|1|1", "b|2|1"]);
}

#[test]
fn no_hook_leaves_out_only_what_matches() {
    let lab = Lab::new().with("emit");
    lab.sh("cp emit shy").ok();
    let (run, recorded) = lab.profile("--no-hook 'sh?' ./emit a 1 ./shy b 2 ./emit c 3");
    run.ok();
    assert_eq!(recorded.counts(), ["a|1|1", "c|3|1"]);
    assert!(recorded.finding("not-hooked").starts_with("shy "));
}

#[test]
fn the_users_injection_variable_gives_way_except_under_no_hook() {
    let lab = Lab::new().with("emit").with("denies_ptrace");
    let command = "forkline profile -fo run --no-hook printenv ./emit a 1 printenv NVTX_INJECTION64_PATH";
    let run = lab.sh(&format!("NVTX_INJECTION64_PATH=/other/tool.so {command}")).ok();
    assert!(run.stdout == "/other/tool.so\n" && run.stderr.contains("injection-replaced"), "{run:?}");
    assert_eq!(lab.open("run").counts(), ["a|1|1"]);

    let run = lab.sh(&format!("NVTX_INJECTION64_PATH=/other/tool.so ./denies_ptrace {command}")).ok();
    assert!(run.stderr.contains("named another tool"), "{run:?}");
    assert_eq!(lab.open("run").counts(), ["a|1|1"]);
}

#[test]
fn a_missing_library_is_a_failed_loader() {
    let lab = Lab::new().with_build("needs_library", "gcc -shared -DLIBRARY", "libneeded.so");
    let lab = lab.with_build("needs_library", "gcc -Wl,--no-as-needed -L. -lneeded", "needy");
    assert!(lab.undisturbed("./needy").finding("loader-failed").contains("ldd"));
}
