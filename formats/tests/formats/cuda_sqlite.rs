//! The CUPTI tables of the SQLite export, as users' queries see them.

use forkline_formats::Selection;

use crate::cuda_sample::{self, HOSTILE_KERNEL, SCALE, record};
use crate::cupti::*;
use crate::sqlite::Export;

fn sample() -> Export {
    Export::new(&cuda_sample::recorder().open(), &Selection::default())
}

#[test]
fn calls_of_both_apis_share_a_table() {
    let export = sample();
    let calls = export.rows(
        "SELECT start, end, eventClass, label, globalTid & 0xffffff, correlationId, value, returnValue
         FROM CUPTI_ACTIVITY_KIND_RUNTIME JOIN StringIds s ON s.id = nameId
         JOIN ENUM_NSYS_EVENT_CLASS c ON c.id = eventClass WHERE correlationId IN (1, 3, 7) ORDER BY 1, 3",
    );
    let expected = [
        "100|120|0|CUDA runtime|101|1|cudaLaunchKernel|0",
        "100|120|1|CUDA driver|101|1|cuLaunchKernel|0",
        "110|115|1|CUDA driver|111|3|cuMemsetD8Async|0",
        "400|410|0|CUDA runtime|101|7|cudaMalloc|2",
        "500|540|0|CUDA runtime|102|1|cudaLaunchKernel|0",
    ];
    assert_eq!(calls, expected);
    assert_eq!(export.progress, cuda_sample::EVENTS);
}

#[test]
fn kernels_have_three_names_and_their_shape() {
    let export = sample();
    let kernels = export.rows(
        "SELECT start, end, globalPid >> 24, deviceId, contextId, streamId, correlationId, graphNodeId, d.value, s.value,
                m.value
         FROM CUPTI_ACTIVITY_KIND_KERNEL JOIN StringIds d ON d.id = demangledName JOIN StringIds s ON s.id = shortName
         JOIN StringIds m ON m.id = mangledName WHERE start IN (200, 320, 600) ORDER BY start",
    );
    let scale = format!("{SCALE}|scale|_ZN2ns5scaleIfEEvPT_");
    let node = "320|360|101|0|1|7|4|2|node|node|node";
    assert_eq!(kernels, [&format!("200|230|101|0|1|7|1||{scale}"), node, &format!("600|610|102|1|1|7|1||{scale}")]);
    let shape = "SELECT value, gridX, gridY, gridZ, blockX, blockY, blockZ, registersPerThread, staticSharedMemory,
                        dynamicSharedMemory
                 FROM CUPTI_ACTIVITY_KIND_KERNEL JOIN StringIds ON id = demangledName WHERE start = 700";
    assert_eq!(export.rows(shape), [format!("{HOSTILE_KERNEL}|4|3|2|32|2|1|16|256|512")]);
}

#[test]
fn copies_memsets_and_synchronisations_name_their_kinds() {
    let export = sample();
    let copies = "SELECT start, end, streamId, bytes, copyKind, c.name, srcKind, s.label, dstKind, d.name
                  FROM CUPTI_ACTIVITY_KIND_MEMCPY JOIN ENUM_CUDA_MEMCPY_OPER c ON c.id = copyKind
                  JOIN ENUM_CUDA_MEM_KIND s ON s.id = srcKind JOIN ENUM_CUDA_MEM_KIND d ON d.id = dstKind
                  WHERE correlationId = 2";
    let copy = "230|270|7|4000000|1|CUDA_MEMCPY_KIND_HTOD|0|Pageable|2|CUDA_MEMOPR_MEMORY_KIND_DEVICE";
    assert_eq!(export.rows(copies), [copy]);
    let memsets = "SELECT start, end, streamId, correlationId, value, bytes, graphNodeId, label
                   FROM CUPTI_ACTIVITY_KIND_MEMSET JOIN ENUM_CUDA_MEM_KIND ON id = memKind";
    assert_eq!(export.rows(memsets), ["110|115|8|3|7|128||Device"]);
    let waits = "SELECT start, end, deviceId, contextId, streamId, correlationId, label, eventId
                 FROM CUPTI_ACTIVITY_KIND_SYNCHRONIZATION JOIN ENUM_CUPTI_SYNC_TYPE ON id = syncType ORDER BY start";
    assert_eq!(export.rows(waits), ["221|369|0|1|7|5|Stream sync|", "300|400||9||6|Event sync|42"]);
}

#[test]
fn kinds_from_a_later_cupti_are_unknown() {
    let recording = record(|target, _| _ = target.cuda([memcpy(1, 1, (0, 7), [5, 6]).bytes(4, &[99, 0, 99])]));
    let kinds = "SELECT copyKind, srcKind, dstKind, label FROM CUPTI_ACTIVITY_KIND_MEMCPY
                 JOIN ENUM_CUDA_MEM_KIND ON id = dstKind";
    assert_eq!(Export::new(&recording, &Selection::default()).rows(kinds), ["0|7|7|Unknown"]);
}

#[test]
fn one_gpu_has_one_uuid_whatever_each_process_calls_it() {
    let uuid = "GPU-abababab-abab-abab-abab-abababababab";
    let gpus = sample().rows("SELECT globalPid >> 24, deviceId, uuid, name FROM FORKLINE_GPUS");
    assert_eq!(gpus, [format!("101|0|{uuid}|H100"), format!("102|1|{uuid}|H100")]);
}

#[test]
fn an_exec_that_gives_a_number_to_another_gpu_keeps_them_apart() {
    let recording = record(|target, _| {
        target.cuda([kernel("k", 1, (0, 7), [10, 11])]).die(20);
        target.cuda([device(0, 2, "B"), kernel("k", 1, (0, 7), [30, 31]), kernel("k", 2, (5, 7), [40, 41])]);
    });
    let kernels = Export::new(&recording, &Selection::default()).rows(
        "SELECT start, deviceId, cudaId, uuid IS NULL, label FROM CUPTI_ACTIVITY_KIND_KERNEL
         JOIN FORKLINE_GPUS USING (globalPid, deviceId) ORDER BY start",
    );
    assert_eq!(kernels, ["10|0|0|0|GPU-01010101 (A)", "30|1000|0|0|GPU-02020202 (B)", "40|5|5|1|unknown GPU 5"]);
}
