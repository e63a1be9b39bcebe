use winddown_engine::Plan;

use super::{outline, plan, plan_with};

/// Files that each include the next four times, as `entry` says, with `NEXT`, `LEVEL` and `N` filled in.
fn fourfold(levels: usize, entry: &str, last: &str) -> Result<Plan, String> {
    let file = |level: usize| {
        let entry = entry.replace("NEXT", &(level + 1).to_string()).replace("LEVEL", &level.to_string());
        let entries: String = (0..4).map(|n| format!("\n  e{n}: {{{}}}", entry.replace('N', &n.to_string()))).collect();
        let resources = if level == levels { last } else { &entries };
        (format!("{level}.yaml"), format!("parameters: {{p: x, p{level}: 1, kind: yaml}}\nresources: {resources}"))
    };
    let files: Vec<_> = (0..=levels).map(file).collect();
    plan_with(&files.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect::<Vec<_>>(), |reader| reader)
}

/// Checked one by one, these would take hours and terabytes.
#[test]
fn files_that_multiply_through_their_parameters_are_refused_unexpanded() {
    for entry in [
        "file: NEXT.yaml, parameters: {p: '${p}N'}",
        "file: NEXT.yaml, parameters: {pNEXT: N}",
        "file: 'NEXT.${kind}', count: '${pLEVEL}', parameters: {p: '${p}N'}",
        "file: NEXT.yaml, count: 0, parameters: {p: '${p}N'}",
    ] {
        let refusal = fourfold(20, entry, "{a: {type: thing, at: '${p}'}}").unwrap_err();
        assert!(refusal.contains("more than the limit"), "{entry}: {refusal}");
    }
}

#[test]
fn a_file_that_is_included_many_times_gets_each_callers_parameters() {
    let sized = fourfold(2, "file: NEXT.yaml, parameters: {pNEXT: N}", "{a: {type: thing, count: '${p2}'}}");
    assert_eq!(sized.unwrap().resources().count(), 4 * (1 + 2 + 3));
    let placed = fourfold(2, "file: NEXT.yaml, parameters: {p: '${p}N'}", "{a: {type: thing, at: '${p}'}}");
    assert!(outline(&placed.unwrap()).last().unwrap().ends_with("e3/e3/a x33"));
}

#[test]
fn one_large_inclusion_is_not_taken_for_the_size_of_the_others() {
    let caller = |name: &str, size: u64| format!("{name}: {{file: middle.yaml, count: 0, parameters: {{m: {size}}}}}");
    let root =
        format!("resources: {{{}, {}, c: {{file: middle.yaml, count: 9}}}}", caller("a", 1), caller("b", 900_000));
    let middle = "parameters: {m: 2}\nresources: {x: {file: leaf.yaml, parameters: {n: '${m}'}}}";
    let leaf = "parameters: {n: }\nresources: {y: {type: thing, count: '${n}'}}";
    let plan = plan_with(&[("s.yaml", &root), ("middle.yaml", middle), ("leaf.yaml", leaf)], |reader| reader);
    assert_eq!(plan.unwrap().resources().count(), 18);
}

/// The misspelt one comes last by its name, so all the others have passed.
#[test]
fn a_misspelt_target_is_found_among_thousands_that_are_declared_and_thousands_that_are_not() {
    let name = |index: u64| format!("t{:016x}", fastrand::Rng::with_seed(index).u64(..));
    let targets: String = (1..=5000).map(|index| format!("  {}: {{concurrency: 1}}\n", name(index))).collect();
    let resource = |index| format!("  r{index}: {{type: thing, target: {}}}\n", name(index));
    let stack = format!("targets:\n{targets}resources:\n{}", (1..=10_000).map(resource).collect::<String>());
    let refusal = plan(&format!("{stack}  typo: {{type: thing, target: {}x}}\n", name(4321))).unwrap_err();
    assert!(refusal.contains(&format!("`{0}x`; did you mean `{0}`?", name(4321))), "{refusal}");
}

/// The fault at the end of each is never reached.
#[test]
fn another_kind_of_file_is_refused_by_its_first_tokens() {
    let rows = "{\"id\": 1}, ".repeat(1000);
    for (start, why) in [
        ("[", "a stack file is a mapping"),
        ("{\"items\": [", "unknown field `items`"),
        ("{\"resources\": [", "`resources`: expected a mapping"),
        ("resources: {}\n--- [", "this is a second"),
    ] {
        let refusal = plan(&format!("{start}{rows} }}}}")).unwrap_err();
        assert!(refusal.contains(why), "{refusal}");
    }
}
