//! Switches that take an optional `true` or `false`, as in Nsight Systems.

use std::ffi::OsString;

use clap::CommandFactory;

use super::Cli;

/// Turns `-f true CMD` into `-f=true CMD`. With no word after it, `true` is the command, if there is to be one.
pub fn attach_switch_values(mut words: Vec<OsString>) -> Vec<OsString> {
    let cli = Cli::command();
    let Some(subcommand) = words.get(1).and_then(|name| cli.find_subcommand(name)) else { return words };
    let (mut at, takes_command) = (2, subcommand.get_positionals().any(clap::Arg::is_trailing_var_arg_set));
    while let Some(word) =
        words.get(at).and_then(|word| word.to_str()).filter(|word| word.starts_with('-') && *word != "--")
    {
        let by_short = |letter| subcommand.get_arguments().find(|option| option.get_short() == Some(letter));
        let takes_next = |option: &clap::Arg| option.get_action().takes_values() && !option.is_require_equals_set();
        // The option that the next word might belong to. In a cluster, one that takes a value swallows the rest.
        let last = match word.strip_prefix("--") {
            Some(long) => subcommand.get_arguments().find(|option| has_long_name(option, long)),
            None if word[1..].chars().rev().skip(1).filter_map(by_short).any(takes_next) => None,
            None => word.chars().last().and_then(by_short),
        };
        let is_boolean = |word: &OsString| word == "true" || word == "false";
        if last.is_some_and(clap::Arg::is_require_equals_set)
            && words.len() > at + 1 + usize::from(takes_command)
            && is_boolean(&words[at + 1])
        {
            let value = words.remove(at + 1);
            words[at].extend(["=".into(), value]);
        }
        at += if last.is_some_and(takes_next) { 2 } else { 1 };
    }
    words
}

fn has_long_name(option: &clap::Arg, name: &str) -> bool {
    option.get_long() == Some(name) || option.get_all_aliases().is_some_and(|aliases| aliases.contains(&name))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::cli::Command;

    fn profile(line: &str) -> (bool, String) {
        let words = ["forkline", "profile"].into_iter().chain(line.split(' ')).map(OsString::from).collect();
        let Command::Profile(parsed) = Cli::parse_from(attach_switch_values(words)).command else { unreachable!() };
        (parsed.output.force_overwrite, parsed.job.command.join(" ".as_ref()).into_string().unwrap())
    }

    #[test]
    fn true_is_the_value_of_force_only_if_a_word_follows() {
        for (line, force, command) in [
            ("-f true", true, "true"),
            ("-f false", true, "false"),
            ("-f true ls", true, "ls"),
            ("-f false ls -f true x", false, "ls -f true x"),
            ("--force-overwrite false -o x -- ls", false, "ls"),
            ("-o x --force-overwrite=true true x", true, "true x"),
            ("-fo true ls", true, "ls"),
            ("-oelf true x", false, "true x"),
            ("--gpu-metrics-device none -f true ls", true, "ls"),
            ("-f -- true x", true, "true x"),
        ] {
            assert_eq!(profile(line), (force, command.to_owned()), "{line}");
        }
    }
}
