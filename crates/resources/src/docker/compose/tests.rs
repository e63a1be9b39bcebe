use serde_json::{Value, json};

use super::project::{Container, Shared};
use super::*;

fn container(name: &str, service: &str) -> Container {
    Container { name: name.into(), service: service.into(), ..Container::default() }
}

fn shared(name: &str, key: &str) -> Shared {
    Shared { name: name.into(), key: key.into() }
}

fn import(project: Project, file: Option<&str>) -> (Value, Vec<String>) {
    let declared = file.map(|text| {
        let mut declared = Declared::default();
        declared.add(text).unwrap();
        declared
    });
    let imported = stack::write(&ComposeImport::new("shop"), project, declared.as_ref()).unwrap();
    (serde_saphyr::from_str::<Value>(&imported.text).unwrap()["resources"].take(), imported.warnings)
}

#[test]
fn a_service_depends_on_every_replica_of_what_it_needs_but_on_no_one_off() {
    let containers = vec![
        Container { needs: Some(vec!["db".into(), "never-started".into()]), ..container("web-1", "web") },
        Container { needs: Some(Vec::new()), ..container("db-1", "db") },
        Container { needs: Some(Vec::new()), ..container("db-2", "db") },
        Container { needs: Some(Vec::new()), is_one_off: true, ..container("db-run", "db") },
    ];
    let (resources, warnings) = import(Project { containers, ..Project::default() }, None);
    assert_eq!(resources["web-1"]["depends_on"], json!(["db-1", "db-2"]));
    assert!(warnings.is_empty(), "{warnings:?}");
}

#[test]
fn every_way_that_a_file_ties_services_gives_order_however_the_file_was_saved() {
    let file = "x-base: &base { depends_on: { a: { condition: service_healthy } } }\nservices:\n  a:\n  b: {}\n  \
                no: {}\n  7: {}\n  e: { ports: [80:80] }\n  list: { depends_on: [no, 7] }\n  web:\n    <<: *base\n    \
                links: [b:alias]\n    volumes_from: [no:ro, container:7]\n    network_mode: service:e\n";
    for file in [file.to_owned(), format!("\u{feff}{}", file.replace('\n', "\r\n"))] {
        let services = ["a", "b", "no", "7", "e", "list", "web"];
        let containers = services.iter().map(|service| container(&format!("{service}-1"), service)).collect();
        let (resources, warnings) = import(Project { containers, ..Project::default() }, Some(&file));
        assert_eq!(resources["web-1"]["depends_on"], json!(["a-1", "b-1", "e-1", "no-1"]));
        assert_eq!(resources["list-1"]["depends_on"], json!(["7-1", "no-1"]));
        assert!(warnings.is_empty(), "{warnings:?}");
    }
}

#[test]
fn an_unknown_order_is_pointed_out() {
    let containers = vec![container("web_1", "web"), container("db_1", "db")];
    let (_, warnings) = import(Project { containers, ..Project::default() }, None);
    assert_eq!(warnings, ["no label says what db, web depend on, so they stop in any order; use --file"]);
}

#[test]
fn what_became_external_is_left_out_though_it_bears_the_label() {
    let file = "services: { web: {} }\nvolumes:\n  own:\n  a: { external: true }\n  b: { external: '${SHARED}' }\n  \
                c: { external: { name: shop_d } }\n  d: {}\n  e: { external: true, name: '${NAME}' }\n";
    let volumes = ["own", "a", "b", "d", "old"].iter().map(|key| shared(&format!("shop_{key}"), key)).collect();
    let networks = vec![shared("shop_default", "default")];
    let (resources, warnings) = import(Project { volumes, networks, ..Project::default() }, Some(file));
    let expected = json!({
        "network.shop_default": { "type": "docker-network", "name": "shop_default" },
        "volume.shop_own": { "type": "docker-volume", "name": "shop_own", "deletion_policy": "retain" },
    });
    assert_eq!((resources, warnings.len()), (expected, 4));
}

#[test]
fn names_stay_text_and_stay_apart() {
    let networks = vec![shared("a/${b}: %index%", ""), shared("a/b", ""), shared("a:b", "")];
    let (resources, _) = import(Project { networks, ..Project::default() }, None);
    assert_eq!(resources["network.a___b____index_"]["name"], "a/$${b}: %%index%%");
    assert_eq!([&resources["network.a_b"]["name"], &resources["network.a_b_"]["name"]], ["a/b", "a:b"]);
}
