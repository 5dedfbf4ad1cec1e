//! GPU memory for each process, and the readings of each device.

use crate::support::{Lab, wait_until};

fn usage(lab: &Lab) -> String {
    lab.sh("forkline stats -r gpu_usage_sum -f csv run | tail -n +2 | cut -d, -f2-4").stdout
}

#[test]
fn allocations_are_recorded_only_on_request() {
    let lab = Lab::with_cuda();
    for (option, expected) in
        [("", ""), ("--cuda-memory-usage=true", "3000,allocated (bytes),GPU-edfe0000 (Stand-in)\n")]
    {
        lab.profile(&format!("{option} ./uses_cuda init allocate allocate 1 allocate")).1.assert_whole(1, 1);
        assert_eq!(usage(&lab), expected);
    }
}

#[test]
fn the_chosen_device_has_each_reading_that_it_gives() {
    let lab = Lab::new().with_build("stand_in_nvml", "gcc -shared -fPIC", "libnvidia-ml.so.1");
    let job = lab.start("LD_LIBRARY_PATH=. exec forkline profile -o run --gpu-metrics-devices=1 cat");
    wait_until("the recording has readings", || usage(&lab).lines().count() == 3);
    job.finish().ok();
    let readings = ["4000,memory used (bytes)", "20,memory utilisation (%)", "71,utilisation (%)"];
    assert_eq!(usage(&lab), readings.map(|reading| format!("{reading},GPU-00000001 (Stand-in)\n")).concat());

    let job = lab.start("LD_LIBRARY_PATH=. exec forkline profile -fo run --gpu-metrics-devices=2 cat");
    job.says("names no GPU of this machine");
    job.finish().ok();
}
