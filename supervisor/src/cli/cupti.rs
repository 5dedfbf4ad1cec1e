//! The value of `--cupti`.

use std::path::{Path, PathBuf};

use forkline_tracer::CUPTI_PATH_BYTES;

/// Where to look under a folder, which may be the library's folder, a toolkit or an environment.
const FOLDERS: [&str; 4] = ["", "lib", "lib64", "extras/CUPTI/lib64"];

/// Made absolute, since each process opens it from its own working directory.
pub fn library(text: &str) -> Result<PathBuf, String> {
    let path = std::path::absolute(text).map_err(|error| error.to_string())?;
    let found = match path.metadata() {
        Ok(it) if it.is_dir() => FOLDERS.iter().find_map(|folder| newest_in(&path.join(folder))),
        Ok(_) => Some(path),
        Err(error) => return Err(format!("{error}; give the path of a libcupti.so, or of its folder")),
    };
    match found {
        Some(path) if path.as_os_str().len() < CUPTI_PATH_BYTES => Ok(path),
        Some(_) => Err(format!("the path must be under {CUPTI_PATH_BYTES} bytes long; make a link to it")),
        None => Err("that folder has no libcupti.so".to_owned()),
    }
}

fn newest_in(folder: &Path) -> Option<PathBuf> {
    let names = folder.read_dir().ok()?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    names.filter(|name| name.starts_with("libcupti.so")).max().map(|name| folder.join(name))
}
