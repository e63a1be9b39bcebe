//! Configuration, logs and output, as each of the real programs handles them.

use std::process::Stdio;

use serde_json::{Value, json};
use winddown_integration::{Finished, Sandbox};

use crate::{AGENT, PROGRAMS, shipped, stubborn_process};

#[tokio::test]
async fn each_program_says_where_its_settings_came_from_and_hides_secrets() {
    let sandbox = Sandbox::new();
    sandbox.configure("host = 'user'\nstore = 'postgres://me:hunter2@db/x'\n[connections.api]\ntoken = 'hunter2'");
    sandbox.write("chosen.toml", "host = 'chosen'\nlog_format = 'text'");
    for program in PROGRAMS {
        let mut command =
            sandbox.command(program, &["config", "--json", "--config", "chosen.toml", "--log-level=warn"]);
        command.env("WINDDOWN_LOG_FORMAT", "json").env("WINDDOWN_LOG_LEVEL", "debug").env("WINDDOWN_RUNG", "TERM");
        let shown = Finished::of(&mut command).await.success();
        let settings = shown.json();
        assert_eq!(settings["host"], json!({ "value": "chosen", "source": "chosen.toml" }));
        assert_eq!(settings["log_format"], json!({ "value": "json", "source": "WINDDOWN_LOG_FORMAT" }));
        assert_eq!(settings["log_level"], json!({ "value": "warn", "source": "the command line" }));
        assert!(settings["store"]["source"].as_str().unwrap().ends_with(".config/winddown/config.toml"));
        assert!(!shown.stdout.contains("hunter2"), "{shown}");
    }
}

#[tokio::test]
async fn an_unknown_key_is_an_error_that_names_its_file_but_never_fails_a_stop() {
    let sandbox = Sandbox::new();
    let file = sandbox.write(".config/winddown/config.toml", "log_levl = 'debug'");
    let mistake = format!("{}: unknown key `log_levl`; did you mean `log_level`?", file.display());
    for program in PROGRAMS {
        let refused = sandbox.run(program, &["config"]).await.exits(2);
        assert!(refused.stderr.contains(&mistake), "{refused}");
    }
    let (mut process, pid) = stubborn_process().await;
    let stop = sandbox.run(AGENT, &["stop", "--pid", &pid, "--ladder", "INT/100ms/KILL/20s"]).await.success();
    assert!(stop.stderr.contains(&mistake) && process.try_wait().unwrap().is_some(), "{stop}");
}

#[tokio::test]
async fn the_default_file_and_the_manual_name_every_setting() {
    let (sandbox, file, manual) = (Sandbox::new(), shipped("config/config.toml"), shipped("docs/configuration.md"));
    let examples = file.lines().map(|line| line.strip_prefix("# ").filter(|rest| rest.contains(" = ")).unwrap_or(line));
    sandbox.configure(&examples.collect::<Vec<_>>().join("\n"));
    for program in PROGRAMS {
        for (key, setting) in sandbox.run(program, &["config", "--json"]).await.success().json().as_object().unwrap() {
            assert_ne!(setting["source"], "default", "config/config.toml lacks {key}");
            assert!(manual.contains(&format!("`{}`", key.rsplit('.').next().unwrap())), "the manual lacks {key}");
        }
    }
}

#[tokio::test]
async fn a_setting_that_is_appended_to_the_default_file_holds_for_every_program() {
    let sandbox = Sandbox::new();
    sandbox.configure(&(shipped("config/config.toml") + "host = 'appended'\n[stack]\nretention = '1d'\n"));
    for program in PROGRAMS {
        assert_eq!(sandbox.run(program, &["config", "--json"]).await.success().json()["host"]["value"], "appended");
    }
}

#[tokio::test]
async fn a_json_log_is_one_object_a_line_down_to_the_last_error() {
    let (sandbox, (_process, pid)) = (Sandbox::new(), stubborn_process().await);
    let arguments = ["stop", "--pid", &pid, "--ladder", "TERM/100ms", "--timeout", "2s", "--log-format", "json"];
    let stop = sandbox.run(AGENT, &arguments).await.exits(1);
    let lines: Vec<Value> = stop.stderr.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(lines.iter().any(|line| line["rung"] == "TERM"), "{stop}");
    assert_eq!(lines.last().unwrap()["level"], "ERROR");
}

#[tokio::test]
async fn a_reader_that_has_left_is_no_failure() {
    let sandbox = Sandbox::new();
    for program in PROGRAMS {
        for arguments in [&["config"][..], &["completions", "bash"]] {
            let (_, writer) = std::io::pipe().unwrap();
            let child = sandbox.command(program, arguments).stdout(writer).stderr(Stdio::piped()).spawn().unwrap();
            let ended = child.wait_with_output().await.unwrap();
            assert!(ended.status.success() && ended.stderr.is_empty(), "{program}: {ended:?}");
        }
    }
}
