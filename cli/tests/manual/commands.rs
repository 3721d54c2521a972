//! The `gantry` commands that the manual quotes.

use std::process::Command;

/// In code blocks and between backquotes, each up to where the shell takes over.
fn quoted(page: &str) -> Vec<Vec<String>> {
    let mut code = Vec::new();
    for (number, part) in page.replace("\\\n", " ").split("```").enumerate() {
        match part.split_once('\n').filter(|_| number % 2 == 1) {
            Some(("sh", block)) => code.extend(block.lines().map(str::to_owned)),
            Some(("console", block)) => {
                code.extend(block.lines().filter_map(|it| it.strip_prefix("$ ")).map(str::to_owned))
            }
            Some(_) => {}
            None => code.extend(part.split('`').skip(1).step_by(2).map(str::to_owned)),
        }
    }
    code.iter().filter_map(|line| arguments(line)).collect()
}

fn arguments(line: &str) -> Option<Vec<String>> {
    // What is in quotes is one word.
    let joined =
        line.split(['\'', '"']).enumerate().map(|(at, it)| if at % 2 == 1 { it.replace(' ', "_") } else { it.into() });
    let line = joined.collect::<String>().replace(['[', ']'], "");
    let words = Vec::from_iter(line.split(['#', '<', '>', '|', '&']).next()?.split_whitespace());
    let at = words.iter().position(|word| *word == "gantry")?;
    let is_run = at == 0 || ["kubectl", "--"].contains(&words[at - 1]);
    is_run.then(|| {
        words[at + 1..]
            .iter()
            .filter(|word| **word != "COMMAND" && !word.starts_with('$'))
            .map(|word| word.to_string())
            .collect()
    })
}

/// The parser gets to `--help` only if it has understood all before it, and then nothing is run.
#[test]
fn every_command_in_the_manual_exists_with_its_options() {
    let (mut checked, mut wrong) = (0, String::new());
    for (path, page) in crate::pages() {
        for arguments in quoted(&page) {
            let outcome = Command::new(env!("CARGO_BIN_EXE_gantry")).args(&arguments).arg("--help").output().unwrap();
            if !outcome.status.success() {
                wrong += &format!(
                    "{path:?}: gantry {}\n{}\n",
                    arguments.join(" "),
                    String::from_utf8_lossy(&outcome.stderr)
                );
            }
            checked += 1;
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
    assert!(checked > 50, "only {checked} commands were found");
}
