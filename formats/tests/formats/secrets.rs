//! What is masked in a command line, and what must stay readable.

use std::time::{Duration, Instant};

use forkline_formats::model::privacy::{Secrets, mask_arguments};
use forkline_formats::model::text::command_line;
use proptest::prelude::*;

const HARMLESS: &str = r#"
mkdir -p dir
ssh -p 22 -i id_rsa git@host
app --max-tokens 5 --tokenizer x --max_new_tokens=9 --eos-token '</s>' --pad_token_id 0 --token-limit 5 --tokens 7
app --password-file path --key-file k.pem --api-key-env NAME --secret-name db --password-stdin name --keyspace k
app --no-auth serve --no-password db --ask-pass host --auth --port 80 --use_auth_token True --password -h host
app --key client.pem --private-key ~/.ssh/id_rsa --credentials /etc/app/sa.json --public-key abc --sort-key name
app --bypass all --monkey see --compat old --author me --session nightly --pin-memory yes --signal TERM
env PWD=/x OLDPWD=/Y SSH_ASKPASS=ask SSH_AUTH_SOCK=/tmp/a TOKENIZERS_PARALLELISM=false PATH=/bin cmd
sort --key 2 --key=3,3nr --key column -k 1 file
ffmpeg -pass 1 -i in
gcc -Rpass=inline -fpass-plugin=x.so -c token.c password.c secret/key.c -o key.o
mysql -p -P 3306 database
psql --password database -p 5432
docker run --name mongo -p 27017:27017 -u 1000:1000 -v /etc/passwd:/etc/passwd:ro -e HF_TOKEN img:1@sha256:abc
docker build --secret id=npm,src=.npmrc .
find /var/lib/mysql -print
grep -r password src
kubectl get secret db
kubectl config set-credentials me
aws s3api get-object --key logs/today out
curl -u me http://h:80/a@b https://h/@scope/p ssh://git@host/r pg://me@db git+https://h/r@main 'https://h/?q=a'
pip install sk-learn task-runner-with-a-long-name hf_transfer npm_config_cache pypi-simple
python -c 'print(sorted(x, key=len), "token é")'
sh -c 'mysql db; mkdir -pv dir && redis-cli ping | ls -a dir'
"#;

fn cases(text: &str) -> impl Iterator<Item = Vec<String>> {
    let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| shlex::split(&line.replace('…', &"A1B".repeat(12))).unwrap())
}

fn cmdline(arguments: &[impl AsRef<str>]) -> Vec<u8> {
    arguments.iter().flat_map(|argument| argument.as_ref().bytes().chain([0])).collect()
}

fn masked(arguments: &[&str]) -> String {
    mask_arguments(&cmdline(arguments)).join("|")
}

/// The command itself, and as other commands run it.
fn wrappings(command: &[String]) -> Vec<Vec<String>> {
    let words = || command.iter().map(String::as_str);
    let after = |prefix: &str, rest: &[String]| prefix.split(' ').map(String::from).chain(rest.to_vec()).collect();
    let as_script = [&[format!("/opt/bin/{}", command[0])], &command[1..]].concat();
    let (script, other_quoting) = (command_line(words()), shlex::try_join(words()).unwrap());
    let double_quoted = script.replace('\\', r"\\").replace('"', r#"\""#);
    vec![
        command.to_vec(),
        after("sudo -u app timeout 5", command),
        after("forkline profile -o run --", command),
        after("python3 -m", command),
        after("python3", &as_script),
        after("sh -c", std::slice::from_ref(&script)),
        after("sh -c", &[format!("cd /x&&{other_quoting} | tee log")]),
        after("sh -c", &[format!("# don't stop\n{script}\nls")]),
        after("ssh host", &[format!("sh -c \"{double_quoted}\"")]),
        vec![format!("worker: {script}")],
    ]
}

#[test]
fn secrets_are_masked_and_the_rest_stays_however_the_command_is_run() {
    let mut wrong = Vec::new();
    for command in cases(include_str!("secret_commands.txt")) {
        for arguments in wrappings(&command) {
            let (given, shown) = (arguments.join("|"), mask_arguments(&cmdline(&arguments)).join("|"));
            if shown.contains("HUSH") || shown.matches("KEEP").count() != given.matches("KEEP").count() {
                wrong.push(format!("{given}\n  became {shown}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn ordinary_commands_are_untouched() {
    let all = cases(HARMLESS).flat_map(|command| wrappings(&command));
    let changed = all.filter_map(|given| Some(mask_arguments(&cmdline(&given))).filter(|shown| *shown != given));
    assert_eq!(Vec::from_iter(changed.map(|shown| shown.join("|"))), [""; 0]);
}

#[test]
fn only_the_secret_is_replaced() {
    assert_eq!(masked(&["app", "--api-key", "a b", "", "x"]), "app|--api-key|***||x");
    assert_eq!(masked(&["app", "-H", "Authorization: Bearer abcdefgh"]), "app|-H|Authorization: ***");
    assert_eq!(masked(&["app", "pg://me:p%40ss@db/x?token=t&a=1"]), "app|pg://me:***@db/x?token=***&a=1");
    assert_eq!(masked(&["app", r#"{"api_key": "é", "n": 1}"#]), r#"app|{"api_key": "***", "n": 1}"#);
    assert_eq!(masked(&["sh", "-c", "TOKEN='a b' app --secret s; ls"]), "sh|-c|TOKEN='***' app --secret ***; ls");
}

#[test]
fn a_title_does_not_repeat_a_secret_from_the_arguments() {
    let (secrets, _) = Secrets::take_from(b"app\0--password\0open sesame\0");
    assert_eq!(secrets.mask_title(b"app --password open sesame --v"), "app --password *** --v");
    assert_eq!(secrets.mask_title(b"worker\0ssword\0open sesame\0"), "worker ssword ***");
    assert_eq!(secrets.mask_cut_title(b"worker open ses"), "worker ***");
}

#[test]
fn a_secret_that_is_cut_in_a_threads_name_is_masked() {
    let names = [
        ("pg://me:hunter2", "pg://me:***"),
        ("w hf_abcdefghij", "w hf_***"),
        ("mysql -phunter2", "mysql -p***"),
        ("tokenizers-pool", "tokenizers-pool"),
        ("kworker/u8:2-ev", "kworker/u8:2-ev"),
        ("cuda:stream-123", "cuda:stream-123"),
    ];
    for (name, shown) in names {
        assert_eq!(Secrets::default().mask_cut_title(name.as_bytes()), shown);
    }
}

#[rustfmt::skip]
const PIECES: [&str; 40] = [
    "mysql ", "mysql\0", "curl -u ", "sshpass ", "-p", "wandb login ", "token", "--key", "key=", "key=1,", "PWD=/",
    "cookie:", "auth={\"", "<token>", "set ", "value ", "://a:", "://a:1/", "@", "eyJ", "sk-", "echo ", "stdin|",
    "-----BEGIN PRIVATE KEY-----", " password '", "'", "\"", "\\", "'\\''", "$(", "{", ",", ";", "=", ":", " ", "\0",
    "\n", ">", "é",
];

/// A quadratic search of 256 kB takes minutes, and a linear one milliseconds.
#[test]
fn no_repetition_makes_the_search_quadratic() {
    let pairs = PIECES.iter().flat_map(|first| ["", "'", "\"", " "].map(|second| format!("{first}{second}")));
    for unit in pairs {
        let (line, began) = (unit.repeat(256 * 1024 / unit.len()), Instant::now());
        mask_arguments(line.as_bytes());
        assert!(began.elapsed() < Duration::from_secs(5), "{unit:?} took {:?}", began.elapsed());
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(20_000))]

    #[test]
    fn masking_keeps_every_argument_and_every_character_whole(
        pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..12),
    ) {
        let line = pieces.concat() + "\0";
        let arguments = mask_arguments(line.as_bytes());
        prop_assert_eq!(arguments.len(), line.matches('\0').count());
        prop_assert!(!arguments.concat().contains(r"\xa9") && !arguments.concat().contains(r"\xc3"));
        Secrets::default().mask_cut_title(pieces.concat().as_bytes());
    }
}
