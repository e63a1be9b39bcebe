//! The stop of the stock `Filesystem` agent's mounts. A container cannot mount, so these run outside, each in
//! user, mount and pid namespaces of its own, where a search for holders can find only the test's processes.

use winddown_integration::{Finished, Sandbox, binary, docker};

use crate::host::host;
use crate::scripted::assert_reason;

/// Runs `script` after fixtures/mounting. Every command of it must succeed.
async fn in_namespaces(script: &str) -> Finished {
    let sandbox = Sandbox::new();
    std::fs::create_dir_all(sandbox.path("ocf/resource.d/heartbeat")).unwrap();
    for (from, to) in [
        ("/usr/lib/ocf/lib", "ocf/lib"),
        ("/usr/lib/ocf/resource.d/heartbeat/Filesystem", "ocf/resource.d/heartbeat"),
        ("/usr/bin/fuser", "fuser"),
    ] {
        docker(&["cp", &format!("{}:{from}", host().await.id()), sandbox.path(to).to_str().unwrap()]).await.success();
    }
    sandbox.write("fuse_server.py", include_str!("fixtures/fuse_server.py"));
    let programs = binary("winddown-agent").with_file_name("");
    let mut command = tokio::process::Command::new("unshare");
    command.args(["--map-root-user", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child", "bash", "-ec"]);
    command.arg(format!("{}{script}", include_str!("fixtures/mounting"))).current_dir(sandbox.root()).env_clear();
    command.env("PATH", format!("{}:/usr/sbin:/usr/bin:/sbin:/bin", programs.display())).env("HOME", sandbox.root());
    Finished::of(&mut command).await.success()
}

#[tokio::test]
async fn holders_of_each_kind_and_of_nested_mounts_are_ended_and_then_nothing_is_mounted() {
    let ended = in_namespaces(
        r#"shim start
           mkdir "$data/inner"; mount -t tmpfs inner "$data/inner"
           cp $(ldd /bin/sleep | grep -o '/\S*libc.so.6') /bin/sleep "$data"
           hold 'trap "" TERM; cd "$data"; '"$stay"; pids=$!
           hold 'trap "" TERM; exec > "$data/inner/log"; '"$stay"; pids="$pids $!"
           hold 'export LD_LIBRARY_PATH="$data"; exec sh -c "touch $here/ready; kill -STOP \$\$"'; pids="$pids $!"
           hold "$listen"; pids="$pids $!"
           quickly; ended $pids; released; shim stop"#,
    )
    .await;
    assert!(ended.stderr.contains("ocf-exit-reason:stopped at rung KILL"), "{ended}");
    assert_reason(&ended, "already stopped, verified");
}

#[tokio::test]
async fn a_holder_has_at_least_the_stock_agent_s_time_to_flush() {
    let ended = in_namespaces(
        r#"shim start
           hold 'cd "$data"; trap "sleep 2; echo flushed > file; cat file; exit" TERM; touch $here/ready; sleep 600 & wait'
           shim stop; released; winddown-agent history --json > history; grep share_ms history"#,
    )
    .await;
    assert_reason(&ended, "stopped at rung term");
    let share: u32 = ended.stdout.rsplit(' ').next().unwrap().trim().trim_end_matches(',').parse().unwrap();
    assert!(ended.stdout.contains("flushed") && share >= 60_000, "{ended}");
}

#[tokio::test]
async fn a_parent_that_starts_holders_again_is_held_still_and_released() {
    in_namespaces(
        r#"shim start
           hold 'while :; do (cd "$data"; trap "" TERM; '"$stay"') || true; done'
           quickly; released; is SRD $!; wait_for ready"#,
    )
    .await;
}

#[tokio::test]
async fn a_copy_in_another_namespace_goes_too_with_its_writer_and_not_with_its_other_residents() {
    in_namespaces(
        r#"shim start
           launcher='unshare --mount --propagation private'
           hold "$stay"; idle=$!
           hold 'sleep 600 & echo $! > resident; exec >> "$data/log"; '"$stay"; writer=$!
           shim stop; ended $writer; released; released $idle; released $(cat resident); is S $idle; is S $(cat resident)"#,
    )
    .await;
}

#[tokio::test]
async fn the_users_of_another_mount_of_the_same_files_and_of_the_covered_directory_are_not_signalled() {
    in_namespaces(
        r#"mkdir parent; mount -t tmpfs parent parent; mkdir parent/shared
           hold 'cd parent/shared; exec > log; '"$stay"; on_parent=$!
           hold 'cd "$data"; '"$stay"; covered=$!
           export OCF_RESKEY_device=$here/parent/shared OCF_RESKEY_fstype=none OCF_RESKEY_options=bind
           shim start
           hold 'cd "$data"; '"$stay"
           shim stop; ended $!; released; is SR $on_parent; is SR $covered; mountpoint parent"#,
    )
    .await;
}

#[tokio::test]
async fn without_force_unmount_nobody_is_signalled_and_the_failure_names_the_holder() {
    let failed = in_namespaces(
        r#"shim start
           hold 'cd "$data"; '"$stay"
           OCF_RESKEY_force_unmount=false last_wait=1 fails quickly; mounted; is SR $!; echo $!"#,
    )
    .await;
    assert_reason(&failed, &format!("not stopped at rung KILL: pid {} (sleep", failed.stdout.lines().last().unwrap()));
}

#[tokio::test]
async fn a_mount_that_a_descriptor_in_flight_holds_is_not_unmounted_lazily() {
    let failed = in_namespaces(
        r#"shim start
           hold 'exec python3 -c "import os, socket, sys, time
near, far = socket.socketpair(); file = os.open(sys.argv[1], os.O_RDONLY)
socket.send_fds(near, [b\"x\"], [file]); os.close(file); open(\"ready\", \"w\"); time.sleep(600)" "$data"'
           last_wait=2 fails quickly; mounted; echo $!"#,
    )
    .await;
    let receiver = failed.stdout.lines().last().unwrap();
    assert_reason(&failed, &format!("not stopped at rung KILL: pid {receiver} has descriptors in flight"));
}

/// A FUSE mount whose server never answers stands in for a dead network mount: every call on it hangs.
#[tokio::test]
async fn a_mount_whose_server_is_dead_is_released() {
    let ended = in_namespaces(
        r#"mount_fuse
           fails timeout -s KILL 1 stat "$data"
           shim stop; released"#,
    )
    .await;
    assert_reason(&ended, "stopped at rung term");
}

#[tokio::test]
async fn the_root_directory_is_refused_under_any_name() {
    let failed = in_namespaces(
        r#"ln -s / link
           for name in / //. $here/link; do
               OCF_RESKEY_directory=$name OCF_RESKEY_winddown_ladder=CONT/1 fails shim stop
           done"#,
    )
    .await;
    assert_eq!(failed.stderr.matches("ocf-exit-reason:refusing to unmount /").count(), 3, "{failed}");
}

#[tokio::test]
async fn check_names_the_holders_and_a_stack_releases_the_mount() {
    let ended = in_namespaces(
        r#"shim start
           hold 'cd "$data"; '"$stay"
           echo "<resources><primitive id='data' class='ocf' provider='winddown' type='Filesystem'><instance_attributes>
                 <nvpair name='directory' value='$data'/></instance_attributes></primitive></resources>" > cib.xml
           winddown-agent check --cib cib.xml | grep "signals  $! ("; is SR $!
           echo "resources: { data: { type: ocf, agent: Filesystem, params: { directory: '$data' } } }" > stack.yaml
           winddown-stack delete stack.yaml --yes --json; ended $!; released"#,
    )
    .await;
    assert!(ended.stdout.contains(r#""gone": 1"#) && ended.stdout.contains(r#""unverified": 0"#), "{ended}");
}

#[tokio::test]
async fn a_socket_of_the_same_path_on_another_mount_holds_nothing() {
    in_namespaces(
        r#"hold "$listen"; covered=$!
           launcher='unshare --mount --propagation private' hold 'mount -t tmpfs own "$data"; '"$listen"; elsewhere=$!
           shim start; hold "$listen"; holder=$!
           quickly; released; ended $holder; is SR $covered; is SR $elsewhere"#,
    )
    .await;
}

#[tokio::test]
async fn a_socket_on_a_dead_server_s_mount_holds_it_and_one_that_the_mount_covers_does_not() {
    in_namespaces(
        r#"hold "$listen"; covered=$!
           mount_fuse; python3 fuse_server.py & server=$!
           hold "$listen"; holder=$!
           kill $server; wait $server || true
           quickly; released; ended $holder; is SR $covered"#,
    )
    .await;
}

#[tokio::test]
async fn a_socket_that_a_served_mount_covers_with_its_own_file_system_holds_nothing() {
    in_namespaces(
        r#"mount_fuse; python3 fuse_server.py &
           outer=$data data=$data/inner
           hold "$listen"; covered=$!
           mount --bind "$outer" "$data"; hold 'cd "$data"; '"$stay"; holder=$!
           OCF_RESKEY_directory=$data quickly
           fails grep -F /inner /proc/self/mountinfo; ended $holder; is SR $covered"#,
    )
    .await;
}

#[tokio::test]
async fn a_mapped_file_that_a_bind_mount_covers_holds_nothing() {
    in_namespaces(
        r#"mkdir source; for directory in source "$data"; do cp $(ldd /bin/sh | grep -o '/\S*libc.so.6') "$directory"; done
           map='export LD_LIBRARY_PATH="$data"; exec sh -c "touch $here/ready; kill -STOP \$\$"'
           hold "$map"; covered=$!
           export OCF_RESKEY_device=$here/source OCF_RESKEY_fstype=none OCF_RESKEY_options=bind
           shim start; hold "$map"; holder=$!
           quickly; released; ended $holder; is T $covered"#,
    )
    .await;
}

#[tokio::test]
async fn a_mapped_file_is_not_looked_for_through_a_dead_mount_that_has_covered_it() {
    in_namespaces(
        r#"mkdir -p source/inner; cp $(ldd /bin/sh | grep -o '/\S*libc.so.6') source/inner
           export OCF_RESKEY_device=$here/source OCF_RESKEY_fstype=none OCF_RESKEY_options=bind
           shim start
           hold 'export LD_LIBRARY_PATH="$data/inner"; exec sh -c "touch $here/ready; kill -STOP \$\$"'; holder=$!
           data=$data/inner mount_fuse
           last_wait=10 quickly; released; ended $holder"#,
    )
    .await;
}

#[tokio::test]
async fn a_path_inside_a_chroot_is_not_unmounted_outside_it() {
    in_namespaces(
        r#"mkdir outer; mount -t tmpfs outer outer; mount --make-shared outer
           mkdir outer/other; mount -t tmpfs other outer/other
           shim start; mkdir -p "$data$here/outer/other"; mount -t tmpfs inner "$data$here/outer/other"
           launcher='unshare --mount --propagation unchanged'
           hold 'trap "" TERM; exec python3 -c "import os, sys, time
os.chroot(sys.argv[1]); open(\"ready\", \"wb\"); time.sleep(600)" "$data"'
           quickly; released; mountpoint outer/other"#,
    )
    .await;
}

#[tokio::test]
async fn a_second_stop_still_sees_the_writer_in_a_container() {
    in_namespaces(
        r#"shim start
           launcher='unshare --mount --pid --fork --propagation private'
           hold 'exec >> "$data/log"; '"$stay"; kill -KILL $!; wait $! || true
           export OCF_RESKEY_force_unmount=false
           last_wait=1 fails quickly; last_wait=1 fails quickly"#,
    )
    .await;
}

#[tokio::test]
async fn a_parent_whose_first_child_uses_the_mount_is_not_held_still() {
    in_namespaces(
        r#"shim start
           hold 'cd "$data"; trap "touch $here/termed" TERM; touch $here/ready; while :; do sleep 0.1 || true; done'; slow=$!
           hold 'touch $here/ready; until [ -e termed ]; do sleep 0.05; done; sleep 0.2
                 (cd "$data"; exec sleep 600) || true; touch went_on; exec sleep 600'
           shim stop & stop=$!
           timeout 20 sh -c 'until [ -e went_on ]; do sleep 0.05; done'
           kill -KILL $slow; wait $stop; released"#,
    )
    .await;
}
