//! Storage directories in S3 and HDFS.

use object_store::ObjectStoreExt;
use winddown_integration::{Finished, unique_name};

use crate::support::gate::Gate;
use crate::support::s3::{KEY_ID, S3, SECRET};
use crate::support::{Capture, Site, clusters_in, webhdfs};

#[tokio::test]
async fn a_storage_directory_in_s3_is_swept_and_restored_under_any_of_flinks_schemes() {
    let (s3, mut site, prefix) = (S3::shared().await, Site::new().await, unique_name("ha-"));
    site.storage = format!("s3p://bucket/{prefix}");
    for name in ["1.20.5-dirty", "2.3.0-killed"] {
        Capture::load(name).replay(&site).await;
    }
    let before = site.contents().await;
    let files: Vec<_> = before.files.iter().filter(|(path, _)| !path.ends_with('/')).collect();
    for (path, contents) in &files {
        s3.put(&format!("{prefix}/{path}"), contents.as_slice()).await;
    }
    let neighbour = "v1-20-5-b/submittedJobGraph635317f9bab3";
    s3.put(&format!("{prefix}0/{neighbour}"), "neighbour").await;
    site.storage = format!("s3a://bucket/{prefix}/");

    let mut scan = site.command("scan", &[]);
    scan.envs([
        ("AWS_ENDPOINT_URL", s3.endpoint().as_str()),
        ("AWS_ACCESS_KEY_ID", KEY_ID),
        ("AWS_SECRET_ACCESS_KEY", SECRET),
    ]);
    assert!(Finished::of(&mut scan).await.success().stdout.contains("1 job with a terminal result"));

    let configure =
        |secret| site.sandbox.configure(&format!("[janitor]\nstorage_connection = 's3'\n{}", s3.connection(secret)));
    configure("a-wrong-secret");
    let refusal = site.start_sweep(&[]).wait().await.exits(1);
    assert!(refusal.stderr.contains("403") && !refusal.stderr.contains("a-wrong-secret"), "{refusal}");
    assert_eq!(site.contents().await, before);

    configure(SECRET);
    let report = site.sweep(&[]).await;
    assert_eq!(clusters_in(&report, "removed"), ["v1-20-5-b"]);
    let kept: Vec<_> = files.iter().map(|(path, _)| path.as_str()).filter(|path| path.contains("v2-3-0-b")).collect();
    assert_eq!(s3.keys(&prefix).await, kept);
    assert_eq!(s3.keys(&format!("{prefix}0")).await, [neighbour]);

    site.restore(&report, &[]).await.success();
    assert_eq!(site.contents().await.znodes, before.znodes);
    for (path, contents) in files {
        let restored = s3.bucket().get(&format!("{prefix}/{path}").into()).await.unwrap().bytes().await.unwrap();
        assert_eq!(restored, contents.as_slice(), "{path}");
    }
}

#[tokio::test]
async fn a_storage_directory_in_hdfs_is_swept_and_restored_through_webhdfs() {
    let mut site = Site::new().await;
    webhdfs::serve(&mut site, Gate::open()).await;
    for name in ["1.20.5-dirty", "1.9.3-killed", "2.3.0-app-finished"] {
        Capture::load(name).replay(&site).await;
    }
    let before = site.contents().await;
    let report = site.sweep(&["--exclusive-storage"]).await;
    let garbage =
        before.of_clusters().into_iter().filter(|name| name.contains("v1-20-5-b") || name.contains("v2-3-0-e"));
    assert_eq!(before.lost(&site.contents().await), garbage.collect::<Vec<_>>());

    site.restore(&report, &[]).await.success();
    assert_eq!(site.contents().await, before);
}
