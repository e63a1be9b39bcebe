use super::Verdict::{Finished, Live, Recoverable, Unknown};
use crate::layout::Owner;
use crate::snapshot::{Entry, EntryKind, Znode};
use crate::testing::{STATE_WRITTEN, Tree, handle, states_an_end};

const DIRTY: &str = "job-result-store/c/{J}_DIRTY.json";
const LATER: i64 = STATE_WRITTEN + 5001;

#[test]
fn any_ephemeral_anywhere_makes_a_cluster_live() {
    for path in ["c/leader/latch/_c_1-latch-0000000001", "c/jobgraphs/{J}/locks/x", "c/custom/deep/node"] {
        assert_eq!(Tree::skeleton().ephemeral(path, 7).judgement().verdict, Live, "{path}");
    }
}

#[test]
fn any_one_piece_of_state_makes_a_job_recoverable() {
    let with = Tree::skeleton;
    for tree in [
        with().pointer("c/jobgraphs/{J}", "c/submittedJobGraph000000000001"),
        with().pointer("c/execution-plans/{J}", "c/submittedExecutionPlan000000000001"),
        with().pointer("c/applications/{J}", "c/submittedApplication000000000001"),
        with().pointer("c/checkpoints/{J}/0000000000000000001", "completedCheckpoint000000000001"),
        with().pointer("c/jobs/{J}/checkpoints/0000000000000000001", "c/completedCheckpoint000000000001"),
        with().data("c/checkpoint-counter/{J}", &[0, 0, 0, 1]),
        with().data("c/jobs/{J}/checkpoint_id_counter", &[0, 0, 0, 1]),
        with().data("c/running_job_registry/{J}", b"RUNNING"),
        with().node("c/running_job_registry/{J}"),
        with().node("c/jobs/{J}"),
        with().node("c/jobs/{J}/checkpoints"),
    ] {
        let judgement = tree.judgement();
        assert_eq!(judgement.verdict, Recoverable, "{}", judgement.reason);
    }
}

#[test]
fn the_empty_leader_nodes_of_all_layouts_are_no_state() {
    let paths = ["c/leaderlatch/{J}/job_manager_lock", "c/leader/{J}", "c/leader/job-{J}", "c/jobs/{J}/leader/latch"];
    assert_eq!(paths.into_iter().fold(Tree::skeleton(), Tree::node).judgement().verdict, Finished);
}

#[test]
fn a_result_or_done_in_the_registry_ends_a_job() {
    let job = || Tree::skeleton().job("{J}", 1);
    assert_eq!(job().result(DIRTY, LATER).judgement().verdict, Finished);
    assert_eq!(job().result("job-result-store/c/{J}.json", LATER).judgement().verdict, Finished);
    assert_eq!(job().data("c/running_job_registry/{J}", b"DONE").judgement().verdict, Finished);
}

#[test]
fn a_result_that_is_older_malformed_or_anothers_proves_nothing() {
    let job = || Tree::skeleton().job("{J}", 1);
    for tree in [
        job().result(DIRTY, STATE_WRITTEN - 1),
        job().file(DIRTY, LATER),
        job().znode("c/running_job_registry/{J}", Znode { data: b"DONE".into(), modified: 1, ..Znode::default() }),
        job().result("job-result-store/other/{J}_DIRTY.json", LATER),
        job().result("job-result-store/c/{K}_DIRTY.json", LATER),
        job().result("application-result-store/c/{J}_DIRTY.json", LATER),
        job().result("job-result-store/c/{U}/{J}.json", LATER).directory("job-result-store/c/{V}", LATER + 1),
    ] {
        assert_eq!(tree.judgement().verdict, Recoverable);
    }
}

#[test]
fn a_result_counts_in_the_newest_launch_and_on_a_clock_of_whole_seconds() {
    let job = || Tree::skeleton().job("{J}", 1);
    let launches = job().directory("job-result-store/c/{U}", 1).result("job-result-store/c/{V}/{J}.json", LATER);
    assert_eq!(launches.judgement().verdict, Finished);
    assert_eq!(job().result(DIRTY, 1_000_000).judgement().verdict, Finished);
    assert_eq!(job().result(DIRTY, 999_000).judgement().verdict, Recoverable);
}

#[test]
fn an_application_outlives_the_result_of_its_job_of_the_same_id() {
    let application = Tree::skeleton().pointer("c/applications/{J}", "c/submittedApplication000000000001");
    assert_eq!(application.clone().result(DIRTY, LATER).judgement().verdict, Recoverable);
    assert_eq!(application.result("application-result-store/c/{J}_DIRTY.json", LATER).judgement().verdict, Finished);
}

#[test]
fn only_a_terminal_result_of_the_named_owner_is_well_formed() {
    let job = |text| states_an_end(text, Owner::Job);
    assert!(job(r#"{"result":{"id":"{J}","application-status":"CANCELED"},"version":1}"#));
    for wrong in [
        "",
        "{}",
        r#"{"result":{"id":"{J}","application-status":"CANC"#,
        r#"{"result":{"id":"{J}","application-status":"UNKNOWN"},"version":1}"#,
        r#"{"result":{"id":"{K}","application-status":"CANCELED"},"version":1}"#,
        r#"{"result":{"id":"{J}","application-status":"CANCELED"},"version":2}"#,
    ] {
        assert!(!job(wrong), "{wrong}");
    }
    let application = r#"{"result":{"application-id":"{J}","application-state":"FINISHED"},"version":1}"#;
    assert!(states_an_end(application, Owner::Application));
}

#[test]
fn any_doubt_makes_a_cluster_unknown() {
    let ended = || Tree::skeleton().job("{J}", 1).result(DIRTY, LATER);
    for (tree, reason) in [
        (ended().node("c/nested/jobgraphs"), "c/nested is not one of Flink's"),
        (ended().data("c/leader", b"what is this"), "unrecognised"),
        (ended().node("c/jobgraphs/{J}/locks/persistent"), "unrecognised"),
        (ended().data("c/jobgraphs/{J}", b"\xac\xed\x00\x05"), "cannot be decoded"),
        (ended().znode("c/jobs", Znode { unreadable: Some("NoAuth"), ..Znode::default() }), "NoAuth"),
        (ended().data("c/jobgraphs/{J}", &handle("file:/etc/passwd")), "outside the storage directory"),
        (ended().pointer("c/jobgraphs/{J}", "d/submittedJobGraph000000000001"), "outside its cluster"),
        (ended().pointer("c/jobgraphs/{J}", "c/chk-1/_metadata"), "outside its cluster"),
        (ended().entry("c/blob", Entry::of_kind(EntryKind::Link)), "symlink"),
        (Tree::default().node("c/jobs").node("c/leader"), "none of its znodes"),
        (Tree::default().node("c").node("other/jobgraphs"), "none of its znodes"),
    ] {
        let judgement = tree.judgement();
        assert!(judgement.verdict == Unknown && judgement.reason.contains(reason), "{reason}: {judgement:?}");
    }
}

#[test]
fn without_znodes_only_flinks_empty_directories_are_finished() {
    let empty = || Tree::default().directory("c/blob", 1).directory("job-result-store/c", 1);
    assert_eq!(empty().judgement().verdict, Finished);
    assert_eq!(empty().file("c/submittedJobGraph000000000001", 1).judgement().verdict, Unknown);
    assert_eq!(empty().directory("c/{J}/shared", 1).judgement().verdict, Unknown);
    assert_eq!(
        empty().directory("lost+found", 1).directory(".snapshot", 1).snapshot().clusters.keys().collect::<Vec<_>>(),
        ["c"]
    );
}
