//! The value of `--gpu-metrics-devices`.

#[derive(Clone)]
pub enum Gpus {
    None,
    All,
    /// Indexes, or the starts of UUIDs.
    Named(Vec<String>),
}

pub fn list(text: &str) -> Result<Gpus, String> {
    let names =
        |text: &str| Vec::from_iter(text.split(',').map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned));
    let is_name = |name: &String| name.parse::<u32>().is_ok() || name.starts_with("GPU-");
    match text.trim().to_lowercase().as_str() {
        "none" => Ok(Gpus::None),
        "all" => Ok(Gpus::All),
        "cuda-visible" => Ok(std::env::var("CUDA_VISIBLE_DEVICES").map_or(Gpus::All, |it| Gpus::Named(names(&it)))),
        _ if !names(text).is_empty() && names(text).iter().all(is_name) => Ok(Gpus::Named(names(text))),
        _ => Err("give all, cuda-visible, none, or the numbers or UUIDs that `nvidia-smi -L` lists".to_owned()),
    }
}
