//! Recordings get shared.

use forkline_formats::Recording;

use crate::support::Lab;

#[test]
fn no_secret_reaches_the_recording() {
    let lab = Lab::new().with("emit");
    let title = "import setproctitle; setproctitle.setproctitle('w token=' + 'hush'.upper())";
    let script = format!("env DB_PASSWORD=HUSH ./emit a 1 true --api-key HUSH pg://me:HUSH@db\npython -c \"{title}\"");
    std::fs::write(lab.path("job"), script).unwrap();
    lab.sh("HF_TOKEN=HUSH ANYTHING=HUSH RANK=3 forkline profile -o run sh -c 'sh job --secret=HUSH' --token HUSH").ok();
    let recording = Recording::open(&lab.path("run.forkline")).unwrap();
    let everything = format!("{:?} {:?}", recording.session(), recording.tree());
    assert!(!everything.contains("HUSH"), "{everything}");
    for kept in ["DB_PASSWORD=***", "pg://me:***@db", "--secret=***", "w token=***", r#""RANK": "3""#] {
        assert!(everything.contains(kept), "{kept} in {everything}");
    }
}
