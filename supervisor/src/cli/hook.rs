//! The values of `--hook` and `--python-functions`.

use forkline_wire::hook::{self, Pattern};

pub fn pattern(text: &str) -> Result<String, String> {
    let text = text.trim().trim_end_matches("()");
    let symbol = Pattern::parse(text.as_bytes()).symbol;
    let name = String::from_utf8_lossy(symbol);
    if text.contains("::") {
        let parts = text.split(':').filter(|part| !part.is_empty() && !part.starts_with("lib"));
        let mangled = parts.collect::<Vec<_>>().join("*");
        Err(format!("C++ names are matched in their mangled form; try '_Z*{mangled}*'"))
    } else if symbol.is_empty() || symbol.contains(&b':') || text.contains(char::is_control) {
        Err("give a function, or a library and a function, such as deflate or 'libz*:*'".to_owned())
    } else if let Err(error) = check_glob(text) {
        Err(error)
    } else if hook::is_refused(symbol) {
        Err(format!(
            "{name} cannot be hooked safely: it returns twice, or depends on the address or stack of its caller"
        ))
    } else {
        Ok(text.to_owned())
    }
}

/// Also takes a function as an entry point or pytest would name it, and its module as a path.
pub fn python_pattern(text: &str) -> Result<String, String> {
    let text = text.trim().trim_end_matches("()").trim_start_matches("./");
    let dotted = text.replace("::", ":").replace(".py:", ":").replace([':', '/'], ".");
    if dotted.is_empty() || dotted.contains(|it: char| it.is_control() || it.is_whitespace()) {
        return Err(
            "give patterns for module.qualname, separated by commas, such as 'mypkg.*,*.Dataset.load'".to_owned()
        );
    }
    check_glob(&dotted)?;
    Ok(dotted)
}

fn check_glob(text: &str) -> Result<(), String> {
    let pattern = glob::Pattern::new(&text.replace("**", "*"));
    pattern.map(drop).map_err(|error| format!("{}; a set of letters reads [a-z]", error.msg))
}
