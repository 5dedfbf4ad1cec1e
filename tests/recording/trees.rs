use crate::support::Lab;

#[test]
fn an_exec_with_an_empty_environment_is_hooked_again() {
    let lab = Lab::new().with("emit").unprivileged();
    assert_eq!(lab.undisturbed("./emit before 3 env -i ./emit after 5").counts(), ["after|5|1", "before|3|1"]);
}
