use std::path::Path;
use std::time::Duration;

use winddown_core::ErrorClass;

use super::*;

fn built(properties: Properties, directory: &Path) -> Box<dyn Resource> {
    CommandType.build(&CommandType.describe(properties, &Origin::new(directory)).unwrap().properties).unwrap()
}

fn deleting(arguments: &[&str]) -> Properties {
    Properties::new().with("delete", arguments.to_vec())
}

fn call() -> Call {
    Call::within(Duration::from_secs(120))
}

#[tokio::test]
async fn the_commands_run_beside_the_stack_file_and_their_arguments_stay_text() {
    let directory = tempfile::tempdir().unwrap();
    let name = "a b; $(false) *";
    std::fs::write(directory.path().join(name), "").unwrap();
    std::os::unix::fs::symlink("/bin/sh", directory.path().join("remove")).unwrap();
    let properties = deleting(&["./remove", "-c", "rm \"$0\"", name]).with("probe", vec!["test", "-e", name]);
    let resource = built(properties, directory.path());
    assert_eq!(resource.probe(&call()).await, Ok(Presence::Stopped));
    assert_eq!(resource.delete(&call()).await, Ok(Deletion::Done));
    assert_eq!(resource.probe(&call()).await, Ok(Presence::Gone));
}

#[tokio::test]
async fn a_failure_quotes_standard_error_and_the_trace_is_passed_on() {
    let resource = built(deleting(&["sh", "-c", "echo \"$TRACEPARENT\" >&2; exit 3"]), Path::new("/"));
    let error = resource.delete(&call().with_traceparent(Some("00-a-b-01".to_owned()))).await.unwrap_err();
    assert_eq!((error.class(), error.message()), (ErrorClass::Retry, "`sh` exited with 3: 00-a-b-01"));
    assert_eq!(resource.probe(&call()).await, Ok(Presence::Unobservable));
}

#[tokio::test]
async fn a_probe_that_breaks_is_never_gone() {
    for probe in [vec!["sh", "-c", "exit 2"], vec!["sh", "-c", "kill -9 $$"], vec!["./no-such-probe"]] {
        assert!(built(deleting(&["true"]).with("probe", probe), Path::new("/")).probe(&call()).await.is_err());
    }
}

#[tokio::test]
async fn a_command_that_outlasts_the_timeout_is_reported() {
    let resource = built(deleting(&["sleep", "600"]), Path::new("/"));
    let error = resource.delete(&Call::within(Duration::from_millis(50))).await.unwrap_err();
    assert_eq!(error.message(), "`sleep` was still running at the timeout, and was killed");
}

#[test]
fn a_shell_string_or_an_empty_list_is_refused() {
    for properties in
        [Properties::new().with("delete", "rm x"), deleting(&[]), deleting(&[""]), deleting(&["rm", "\0"])]
    {
        assert_eq!(CommandType.describe(properties, &Origin::new("/")).unwrap_err().field_name(), Some("delete"));
    }
}
