use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::Lab;

const VIEW: &str = "env -u DISPLAY -u WAYLAND_DISPLAY -u BROWSER TMPDIR=$PWD";

fn recorded(lab: Lab) -> Lab {
    lab.sh("mkdir 'a b' && forkline profile -o 'a b/run' true").ok();
    lab.sh(r#"printf '#!/bin/sh\necho "$0 $#: $*" > opened\n' | tee xdg-open > chosen; chmod +x xdg-open chosen"#).ok();
    lab
}

fn is_page(path: impl AsRef<Path>) -> bool {
    fs::read_to_string(path).unwrap().ends_with("</html>\n")
}

#[test]
fn with_no_display_it_prints_the_path() {
    let lab = recorded(Lab::new());
    for _first_and_again in 0..2 {
        let viewed = lab.sh(&format!("{VIEW} forkline view 'a b/run'")).ok();
        assert_eq!(Path::new(viewed.stdout.trim_end()), lab.path("a b/run.html").canonicalize().unwrap());
        assert!(viewed.stderr.contains("no display"), "{viewed:?}");
    }
    assert!(is_page(lab.path("a b/run.html")) && !lab.path("opened").exists());
}

#[test]
fn it_opens_the_users_browser_or_the_desktops() {
    let lab = recorded(Lab::new());
    for (variables, program, arguments) in [
        ("DISPLAY=unused", "xdg-open", "1: "),
        ("WAYLAND_DISPLAY=unused BROWSER=absent", "xdg-open", "1: "),
        ("BROWSER=./chosen", "chosen", "1: "),
        ("BROWSER='absent:chosen --new-tab'", "chosen", "2: --new-tab "),
        ("BROWSER='chosen --app=%s'", "chosen", "1: --app="),
    ] {
        let viewed = lab.sh(&format!("rm -f opened; {VIEW} {variables} forkline view 'a b/run'")).ok();
        let expected = format!("/{program} {arguments}{}", viewed.stdout);
        let opened = || fs::read_to_string(lab.path("opened")).is_ok_and(|line| line.ends_with(&expected));
        crate::support::wait_until(variables, opened);
    }
    let failed = lab.sh(&format!("{VIEW} BROWSER=false forkline view 'a b/run'")).ok();
    assert!(failed.stderr.contains("false could not open the page"), "{failed:?}");
}

#[test]
fn it_uses_a_private_folder_rather_than_fail_or_replace_a_strangers_file() {
    let lab = recorded(Lab::new().unprivileged());
    for obstacle in ["echo mine > 'a b/run.html'", "mv 'a b/run.html' kept; chmod a-w 'a b'"] {
        let viewed = lab.sh(&format!("{obstacle}; {VIEW} forkline view 'a b/run'")).ok();
        let page = Path::new(viewed.stdout.trim_end());
        assert!(is_page(page));
        assert_eq!(page.parent().unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
    assert_eq!(lab.sh("chmod u+w 'a b'; cat kept").stdout, "mine\n");
}

#[test]
fn it_takes_the_filters_of_export() {
    let lab = Lab::new().with("emit");
    let script = "./emit wanted_range 1 sh -c 'echo $$'; ./emit other_range 1; true";
    fs::write(lab.path("script"), script).unwrap();
    let pid = lab.sh("forkline profile -o run sh script").ok().stdout;
    lab.sh(&format!("{VIEW} forkline view run --pid {pid}")).ok();
    let page = fs::read_to_string(lab.path("run.html")).unwrap();
    assert!(page.contains(r#""name":"wanted_range""#) && !page.contains("other_range"));
}
